"""From an SB3 zip, and the Zoo's folder around it, to a policy that takes the same actions."""

import math
import pickle
import zipfile
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from touchline.algorithms import find_algorithm
from touchline.envs.array_pool import ArrayPool
from touchline.envs.atari.options import AtariOptions
from touchline.envs.recipe import EnvRecipe, Wrappers
from touchline.envs.registry import find_family, find_spec
from touchline.envs.spaces import ROOT
from touchline.envs.step_format import SOLO, Group, Needs
from touchline.errors import InputError
from touchline.interop.plain_pickle import as_floats, read_plain
from touchline.interop.sb3_weights import copy_weights
from touchline.interop.sb3_zip import Sb3Zip
from touchline.interop.zoo_folder import ZooFolder
from touchline.learning.policy import Policy
from touchline.learning.q_network import QNetwork
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve
from touchline.settings.run_settings import RunSettings
from touchline.settings.zoo_names import ATARI_WRAPPER

NO_STATISTICS = "none"
_NORMALISER_KEYS = ("norm_obs", "norm_reward", "clip_obs", "clip_reward", "gamma", "epsilon")
_SIGNS_OF_DAMAGE = (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError, OSError, AttributeError)


@dataclass(frozen=True)
class Imported:
    algo: str
    policy: Policy
    recipe: EnvRecipe
    steps: int


def import_zip(
    path: Path, env: str | None, trusted: list[str], device: torch.device, statistics: str | None
) -> Imported:
    """`env` replaces the folder's env id. `statistics` is the path of a VecNormalize pickle, or `NO_STATISTICS`."""
    try:
        return _import(Sb3Zip(path), ZooFolder.around(path), env, trusted, device, statistics)
    except InputError:
        raise
    except (*_SIGNS_OF_DAMAGE, LookupError, TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(repr(error).split())[:400]
        raise InputError(f"{path} is damaged, or is not an SB3 model that can be imported: {reason}") from error


def _import(
    model: Sb3Zip,
    zoo: ZooFolder | None,
    env: str | None,
    trusted: list[str],
    device: torch.device,
    statistics: str | None,
) -> Imported:
    algo, entry, source = model.algo, zoo.settings if zoo else {}, str(zoo.inner / "config.yml" if zoo else model.path)
    find_algorithm(algo)
    normaliser = _normaliser(model, zoo, statistics)
    weights = model.tensors("policy.pth")
    has_cnn = any("features_extractor.cnn." in name for name in weights)
    is_dict = model.shape("observation_space") is None
    values: dict[str, Any] = {
        key: entry[key] for key in ("env_wrapper", "env_kwargs", "frame_stack", "vec_env_wrapper") if key in entry
    }
    values |= {
        "n_timesteps": 1,
        "policy": "MultiInputPolicy" if is_dict else "CnnPolicy" if has_cnn else "MlpPolicy",
        "policy_kwargs": model.policy_kwargs,
        "use_sde": model.data.get("use_sde", False),
        "normalize": normaliser and _normalize_settings(normaliser),
    }
    if algo == "tqc":
        values["top_quantiles_to_drop_per_net"] = model.data["top_quantiles_to_drop_per_net"]
    if env is not None and zoo is None and find_family(env) == "atari" and has_cnn:
        values["env_wrapper"] = ATARI_WRAPPER
    settings = resolve(algo, Entry(values, source, algo), {})
    if encoder := settings.policy.policy_kwargs.own_encoder:
        raise InputError(f"{model.path} has its own encoder, {encoder}. Only SB3's MLPs and CNNs can be imported.")

    recipe = _recipe(settings.run, zoo, env, trusted)
    if isinstance(recipe.source, str):
        with ArrayPool(recipe.factory(), 1, 0, needs=Needs(masks=False)) as pool:
            group = pool.layout.groups[SOLO]
    else:
        group = Group((SOLO,), model.space("observation_space"), model.space("action_space"))
    chosen, stored = settings.policy, model.shape("observation_space")
    if zoo is None and stored and group.observation_space.shape:
        stack = math.prod(stored) // math.prod(group.observation_space.shape)
        chosen = chosen.model_copy(update={"frame_stack": max(stack, 1)})
    with torch.random.fork_rng(devices=[]):
        policy = Policy(group, chosen, device)
    _require_same_spaces(model, policy)
    copy_weights(weights, policy.network)
    if normaliser is not None:
        _copy_statistics(normaliser, policy)
    if isinstance(policy.network, QNetwork):
        policy.network.exploration_rate.fill_(model.data["exploration_rate"])
    if algo in ("sac", "tqc") and "log_ent_coef" in (variables := model.tensors("pytorch_variables.pth")):
        policy.carried["log_temperature"] = variables["log_ent_coef"].detach()
    return Imported(algo, policy, recipe, int(model.data["num_timesteps"]))


def _recipe(run: RunSettings, zoo: ZooFolder | None, env: str | None, trusted: list[str]) -> EnvRecipe:
    arguments = zoo.arguments if zoo else {}
    data = {"id": env or arguments.get("env"), "factory": None, "kwargs": run.env_kwargs, "wrappers": run.wrappers}
    own = EnvRecipe(env or "").modules  # the user has just named these
    recipe = EnvRecipe.from_data(data | {"packages": arguments.get("gym_packages") or []}, [*trusted, *own])
    wrappers: Wrappers = ()
    for path, options in recipe.wrappers:
        wrappers += _as_in_sb3(recipe, options) if path == ATARI_WRAPPER else ((path, options),)
    return replace(recipe, wrappers=wrappers)


def _as_in_sb3(recipe: EnvRecipe, options: dict[str, Any]) -> Wrappers:
    """Atari preprocessing that gives SB3's frames."""
    own_skip = (find_spec(str(recipe.source), recipe.packages).kwargs | recipe.kwargs).get("frameskip", 4)
    if own_skip == 1:
        return ((ATARI_WRAPPER, options | {"grayscale_before_max": False}),)
    # SB3 skips on top of the env's own skip. Only the separate wrappers do that too.
    atari = AtariOptions(**options)
    if atari.action_repeat_probability:
        raise InputError("A model with action_repeat_probability on an env that skips frames cannot be imported.")
    chain = {
        "NoopResetEnv": atari.noop_max and {"noop_max": atari.noop_max},
        "MaxAndSkipEnv": atari.frame_skip > 1 and {"skip": atari.frame_skip},
        "EpisodicLifeEnv": atari.terminal_on_life_loss and {},
        "FireResetEnv": {},
        "WarpFrame": dict(zip(("width", "height"), atari.size, strict=True)),
        "ClipRewardEnv": atari.clip_reward and {},
    }
    return tuple((f"touchline.envs.{name}", given) for name, given in chain.items() if isinstance(given, dict))


def _require_same_spaces(model: Sb3Zip, policy: Policy) -> None:
    group, stored = policy.group, model.shape("observation_space")
    actions = model.space("action_space")
    if actions != group.action_space:
        raise InputError(f"{model.path} acts in {actions}, and the env in {group.action_space}.")
    if stored and len(stored) > 1:
        entry = policy.pipeline.inputs[ROOT]
        if stored != (shape := (entry.shape[-1], *entry.shape[:-1]) if entry.is_image else entry.shape):
            raise InputError(f"{model.path} sees observations shaped {stored}, and the env gives {shape}.")


def _normaliser(model: Sb3Zip, zoo: ZooFolder | None, statistics: str | None) -> dict[str, Any] | None:
    """The attributes of its VecNormalize, if it had one."""
    if statistics == NO_STATISTICS:
        return None
    path = Path(statistics) if statistics else zoo.statistics if zoo else None
    if path is not None and path.exists():
        return dict(read_plain(path).state)
    if statistics or model.shows_normalisation or (zoo and zoo.settings.get("normalize") not in (None, False, "False")):
        raise InputError(
            f"{model.path} was trained with normalisation, and {path or 'the file of its statistics'} is missing. "
            "Without that it would act wrongly. Name the file in `touchline import --vecnormalize`."
        )
    return None


def _normalize_settings(normaliser: dict[str, Any]) -> dict[str, Any]:
    numbers = {key: normaliser[key] for key in _NORMALISER_KEYS}
    return {k: v if isinstance(v, bool) else as_floats(v).item() for k, v in numbers.items()} | {
        "norm_obs_keys": normaliser.get("norm_obs_keys")
    }


def _copy_statistics(normaliser: dict[str, Any], policy: Policy) -> None:
    def moments_in(record: Any) -> dict[str, torch.Tensor]:
        return {name: torch.from_numpy(as_floats(record.state[name])) for name in ("mean", "var", "count")}

    for key, moments in policy.pipeline.moments.items():
        if policy.pipeline.inputs[key].is_image:
            raise InputError("Models whose images were normalised by VecNormalize cannot be imported.")
        stored = normaliser["obs_rms"]
        moments.load_state_dict(moments_in(stored[key] if isinstance(stored, dict) else stored))
    policy.carried |= {f"return_{name}": value for name, value in moments_in(normaliser["ret_rms"]).items()}
