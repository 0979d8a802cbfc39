"""The env of an SB3 model, as the Zoo's folder around it describes that."""

from dataclasses import replace
from typing import Any

from touchline.base.errors import InputError
from touchline.envs.families.atari.options import AtariOptions
from touchline.envs.recipe import EnvRecipe, Wrappers
from touchline.envs.registry import find_family, find_spec
from touchline.interop.env_choice import EnvChoice
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.settings.run_settings import RunSettings
from touchline.settings.zoo_names import ATARI_WRAPPER, our_wrapper

_OLD_ZOO_WRAPPERS = "utils.wrappers"  # the module's name before the Zoo became the package rl_zoo3
_OF_THE_ENV = ("env_wrapper", "env_kwargs", "frame_stack")
_ONLY_WATCHING = ("VecCheckNan", "VecMonitor")


def env_settings(zoo: ZooFolder | None) -> dict[str, Any]:
    """Those of the Zoo's settings that decide what the model sees."""
    entry = zoo.settings if zoo else {}
    values = {key: entry[key] for key in _OF_THE_ENV if entry.get(key)}
    given = entry.get("vec_env_wrapper") or []
    wrappers = given if isinstance(given, list) else [given]
    paths = [next(iter(wrapper)) if isinstance(wrapper, dict) else wrapper for wrapper in wrappers]
    if any(str(path).rpartition(".")[2] not in _ONLY_WATCHING for path in paths):
        values["vec_env_wrapper"] = given  # for the settings to refuse
    return values


def recipe_for(
    run: RunSettings, zoo: ZooFolder | None, choice: EnvChoice, trusted: list[str], has_cnn: bool
) -> EnvRecipe:
    arguments = zoo.arguments if zoo else {}
    stored = {
        "id": arguments.get("env"),
        "factory": None,
        "kwargs": run.env_kwargs,
        "wrappers": [(_todays_path(path, trusted), options) for path, options in run.wrappers],
        "packages": arguments.get("gym_packages") or [],
    }
    recipe = choice.over(stored, trusted)
    if not isinstance(recipe.source, str):
        return recipe
    if zoo is None and has_cnn and find_family(recipe.source, recipe.packages) == "atari":
        usual = RunSettings.model_validate({"n_timesteps": 1, "env_wrapper": ATARI_WRAPPER})
        recipe = replace(recipe, wrappers=usual.wrappers)
    wrappers: Wrappers = ()
    for path, options in recipe.wrappers:
        wrappers += _as_in_sb3(recipe, options) if path == ATARI_WRAPPER else ((path, options),)
    return replace(recipe, wrappers=wrappers)


def _todays_path(path: str, trusted: list[str]) -> str:
    """A user who trusts a module of the old name means their own."""
    module, _, name = path.rpartition(".")
    if module != _OLD_ZOO_WRAPPERS or {module, "utils"} & set(trusted):
        return path
    ours = our_wrapper(f"rl_zoo3.wrappers.{name}")
    return ours if ours.startswith("touchline.") else path


def _as_in_sb3(recipe: EnvRecipe, options: dict[str, Any]) -> Wrappers:
    """Atari preprocessing that gives SB3's frames."""
    own_skip = (find_spec(str(recipe.source), recipe.packages).kwargs | recipe.kwargs).get(
        "frameskip", 4
    )
    if own_skip == 1:
        return ((ATARI_WRAPPER, options | {"grayscale_before_max": False}),)
    # SB3 skips on top of the env's own skip. Only the separate wrappers do that too.
    atari = AtariOptions(**options)
    if atari.action_repeat_probability:
        raise InputError(
            "A model with action_repeat_probability on an env that skips frames cannot be imported."
        )
    chain = {
        "NoopResetEnv": atari.noop_max and {"noop_max": atari.noop_max},
        "MaxAndSkipEnv": atari.frame_skip > 1 and {"skip": atari.frame_skip},
        "EpisodicLifeEnv": atari.terminal_on_life_loss and {},
        "FireResetEnv": {},
        "WarpFrame": dict(zip(("width", "height"), atari.size, strict=True)),
        "ClipRewardEnv": atari.clip_reward and {},
    }
    return tuple(
        (f"touchline.envs.{name}", given)
        for name, given in chain.items()
        if isinstance(given, dict)
    )
