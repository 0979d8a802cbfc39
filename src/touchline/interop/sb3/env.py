"""The env of an SB3 model, as the Zoo's folder around it describes that."""

from dataclasses import replace
from typing import Any

from touchline.base.errors import InputError
from touchline.envs.families.atari.options import AtariOptions
from touchline.envs.recipe import EnvRecipe, Wrappers
from touchline.envs.registry import family_of, find_spec
from touchline.interop.env_choice import EnvChoice
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.settings.run_settings import RunSettings
from touchline.settings.zoo.names import ATARI_WRAPPER, our_wrapper

_OLD_ZOO_WRAPPERS = "utils.wrappers"  # the module's name before the Zoo became the package rl_zoo3
_ENV_KEYS = ("env_wrapper", "env_kwargs", "frame_stack")
_WRAPPERS_THAT_ONLY_WATCH = ("VecCheckNan", "VecMonitor")
_ALE_FRAME_SKIP = 4  # what an env skips if its registration does not say


def env_settings(zoo: ZooFolder | None) -> dict[str, Any]:
    """Return those of the Zoo's settings that decide what the model sees."""
    entry = zoo.settings if zoo else {}
    values = {key: entry[key] for key in _ENV_KEYS if entry.get(key)}
    given = entry.get("vec_env_wrapper") or []
    vec_wrappers = given if isinstance(given, list) else [given]
    if not all(map(_only_watches, vec_wrappers)):
        values["vec_env_wrapper"] = given  # for the settings to refuse
    return values


def recipe_for(
    run: RunSettings, zoo: ZooFolder | None, trusted: list[str], has_cnn: bool, choice: EnvChoice
) -> EnvRecipe:
    """Return the recipe of the model's env, with the user's choice on top of it."""
    arguments = zoo.arguments if zoo else {}
    stored = {
        "id": arguments.get("env"),
        "factory": None,
        "kwargs": run.env_kwargs,
        "wrappers": [(_current_path(path, trusted), options) for path, options in run.wrappers],
        "packages": arguments.get("gym_packages") or [],
    }
    recipe = choice.over(stored, trusted)
    if not isinstance(recipe.source, str):
        return recipe
    if zoo is None and has_cnn and family_of(recipe.source, recipe.packages).name == "atari":
        usual = RunSettings.model_validate({"n_timesteps": 1, "env_wrapper": ATARI_WRAPPER})
        recipe = replace(recipe, wrappers=usual.wrappers)

    wrappers: list[Any] = []
    for path, options in recipe.wrappers:
        if path == ATARI_WRAPPER:
            wrappers.extend(_atari_as_in_sb3(recipe, options))
        else:
            wrappers.append((path, options))
    return replace(recipe, wrappers=tuple(wrappers))


def _only_watches(vec_wrapper: Any) -> bool:
    path = next(iter(vec_wrapper)) if isinstance(vec_wrapper, dict) else vec_wrapper
    return str(path).rpartition(".")[2] in _WRAPPERS_THAT_ONLY_WATCH


def _current_path(path: str, trusted: list[str]) -> str:
    """Lead an old Zoo's wrapper to ours. A user who trusts a module of that name has their own."""
    module, _, name = path.rpartition(".")
    if module != _OLD_ZOO_WRAPPERS or module in trusted or "utils" in trusted:
        return path
    ours = our_wrapper(f"rl_zoo3.wrappers.{name}")
    return ours if ours.startswith("touchline.") else path


def _atari_as_in_sb3(recipe: EnvRecipe, options: dict[str, Any]) -> Wrappers:
    """Return the Atari preprocessing that gives SB3's frames."""
    env_kwargs = find_spec(str(recipe.source), recipe.packages).kwargs | recipe.kwargs
    if env_kwargs.get("frameskip", _ALE_FRAME_SKIP) == 1:
        return ((ATARI_WRAPPER, options | {"grayscale_before_max": False}),)

    # SB3 skips on top of the env's own skip. Only the separate wrappers do that too.
    atari = AtariOptions(**options)
    if atari.action_repeat_probability:
        raise InputError(
            "A model with action_repeat_probability on an env that skips frames cannot be imported."
        )
    width, height = atari.size
    chain: dict[str, dict[str, Any]] = {}
    if atari.noop_max:
        chain["NoopResetEnv"] = {"noop_max": atari.noop_max}
    if atari.frame_skip > 1:
        chain["MaxAndSkipEnv"] = {"skip": atari.frame_skip}
    if atari.terminal_on_life_loss:
        chain["EpisodicLifeEnv"] = {}
    chain["FireResetEnv"] = {}
    chain["WarpFrame"] = {"width": width, "height": height}
    if atari.clip_reward:
        chain["ClipRewardEnv"] = {}
    return tuple((f"touchline.envs.{name}", arguments) for name, arguments in chain.items())
