"""A model as one safetensors file: tensors, and a JSON description of all else. `docs/runs.md` gives the format."""

import json
import logging
import os
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError, safe_open

from touchline import __version__
from touchline.algorithms import find_algorithm
from touchline.base import plain_data
from touchline.base.errors import InputError, RunError, did_you_mean
from touchline.base.fields import Arguments, Settings
from touchline.base.files import reading, write_whole
from touchline.base.references import module_of, require_trust
from touchline.envs.format.spaces import space_from_data, space_to_data
from touchline.envs.format.step_format import SOLO, Group
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.interop import fit
from touchline.interop.env_choice import EnvChoice
from touchline.interop.sb3.archive import is_zip
from touchline.interop.sb3.reader import import_zip
from touchline.interop.sb3.zoo_folder import ZooFolder
from touchline.models.model import Model
from touchline.parts.experience.policy import Policy
from touchline.parts.hardware import choose_device
from touchline.parts.sizing.stored_size import require_room_for_policy
from touchline.runs.storage.checkpoints import checkpoints_in
from touchline.runs.storage.run_folder import runs_below

FORMAT_VERSION = 3
# Earlier formats lack some entries. What those default to, here and in the settings, is what they meant.
_READABLE = (1, 2, 3)
FINAL_MODEL = "model.safetensors"
BEST_MODEL = "best_model.safetensors"
REPLAY_BUFFER = "replay_buffer.safetensors"
_METADATA_KEY = "touchline_model"
_CARRIED = "carried."

logger = logging.getLogger("touchline")


class _StoredEnv(Settings):
    id: str | None
    factory: str | None
    kwargs: Arguments
    wrappers: list[tuple[str, Arguments]]
    packages: list[str]


def contents(model: Model) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the metadata of the model's file."""
    arrays = {}
    for group, policy in model.policies.items():
        carried = {_CARRIED + name: tensor for name, tensor in policy.carried.items()}
        for name, tensor in (policy.state_dict() | carried).items():
            if not tensor.isfinite().all():
                raise RunError(
                    f"After {model.steps:,} steps {group}/{name} is not finite, so the model was not saved."
                )
            arrays[f"{group}/{name}"] = tensor.contiguous().numpy(force=True)
    description = {
        "format_version": FORMAT_VERSION,
        "touchline_version": __version__,
        "algo": model.algo,
        "steps": model.steps,
        "team": model.agents is not None,
        "env": model.recipe().to_data(),
        "groups": {name: _describe(policy) for name, policy in model.policies.items()},
    }
    return arrays, {_METADATA_KEY: json.dumps(plain_data.encode(description))}


def save(model: Model, path: str | os.PathLike[str]) -> bytes:
    """Returns what it wrote."""
    content = safetensors.numpy.save(*contents(model))
    write_whole(Path(path), content)
    return content


def load(
    path: str | os.PathLike[str],
    *,
    best: bool = False,
    checkpoint: int | Literal["last"] | None = None,
    trust: str | Iterable[str] = (),
    device: str = "cpu",
    seed: int = 0,
    env: str | EnvFactory | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Model:
    """The model in a file or a run folder, Touchline's or the Zoo's.

    That is the final one, or with `best` the one that evaluated best, or that of a `checkpoint` by its steps.
    `trust` names the modules of your own that the file may import. `seed` is for sampled actions.
    `env` takes the place of the model's own, under the same wrappers, and `env_kwargs` go on top of the stored
    ones. With either, the env is made once to see that it fits. Otherwise it need not be installed.
    """
    if not (env is None or isinstance(env, str) or callable(env)):
        raise InputError(
            f"env must be an id or a function that makes the env, not a {type(env).__name__}."
        )
    if not (env_kwargs is None or isinstance(env_kwargs, Mapping)):
        raise InputError(f"env_kwargs must be a dict, not a {type(env_kwargs).__name__}.")
    choice = EnvChoice(env, dict(env_kwargs or {}))
    model = load_for(locate(Path(path), best, checkpoint), choice, trust, device, seed)
    if choice.changes_the_env:
        model.require_fit()
    return model


def load_for(
    path: Path,
    env: EnvChoice | str | None,
    trust: str | Iterable[str],
    device: str = "cpu",
    seed: int = 0,
    statistics: str | None = None,
    to_train_in: EnvRecipe | None = None,
) -> Model:
    """`env` changes the model's env. That, `statistics` and the env `to_train_in` say what an SB3 zip leaves open."""
    choice = env if isinstance(env, EnvChoice) else EnvChoice(env)
    file, trusted = locate(path), [trust] if isinstance(trust, str) else list(trust)
    with reading(file):  # safetensors calls every file that it cannot open missing
        file.open("rb").close()
    if is_zip(file):
        found = import_zip(file, choice, trusted, choose_device(device), statistics, to_train_in)
        model = Model(found.algo, {SOLO: found.policy}, found.recipe, seed, is_team=False)
        model.steps = found.steps
        return model
    try:
        with safe_open(file, "pt") as stored:
            description = plain_data.decode(json.loads((stored.metadata() or {})[_METADATA_KEY]))
            if description["format_version"] not in _READABLE:
                raise InputError(
                    f"{file} is in format {description['format_version']}, from Touchline "
                    f"{description.get('touchline_version')}. This version reads up to format {FORMAT_VERSION}: "
                    "upgrade it."
                )
            policies = {}
            for group, data in description["groups"].items():
                policies[group] = policy = _build(
                    description["algo"], data, trusted, choose_device(device), file
                )
                names = [name for name in stored.keys() if name.startswith(f"{group}/")]  # noqa: SIM118
                tensors = {
                    name.removeprefix(f"{group}/"): stored.get_tensor(name) for name in names
                }
                carried = [name for name in tensors if name.startswith(_CARRIED)]
                policy.carried = {
                    name.removeprefix(_CARRIED): tensors.pop(name).clone() for name in carried
                }
                if encoder := policy.settings.policy_kwargs.own_encoder:
                    # The user's code may have changed since, which is no damage to the file.
                    fit.refuse(
                        fit.in_weights(tensors, policy.state_dict()),
                        f"{encoder} does not fit {file}",
                    )
                policy.load_state_dict(tensors)
        stored_env = _StoredEnv.model_validate(description["env"]).model_dump()
        recipe = partial(choice.over, stored_env, trusted)
        model = Model(description["algo"], policies, recipe, seed, description.get("team", False))
        model.steps = description["steps"]
        if (
            file.name == FINAL_MODEL
            and (later := max(checkpoints_in(file.parent), default=0)) > model.steps
        ):
            advice = "Resume the run, or pass --load-last-checkpoint."
            logger.warning(
                "%s is from step %s, and its run has since reached %s. %s",
                file,
                model.steps,
                later,
                advice,
            )
    except InputError:
        raise
    except (SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(repr(error).split())[:300]
        raise InputError(f"{file} is damaged, or is not a Touchline model: {reason}") from error
    return model


def locate(path: Path, best: bool = False, checkpoint: int | str | None = None) -> Path:
    if not path.exists() and (with_suffix := Path(f"{path}.zip")).is_file():  # as SB3 finds it
        path = with_suffix
    if not path.exists():
        nearby = [other.name for other in path.parent.glob("*")]
        raise InputError(
            f"There is no run folder or model file at {path}.{did_you_mean(path.name, nearby)}"
        )
    if not path.is_dir():
        if checkpoint is not None or (best and path.stem != Path(BEST_MODEL).stem):
            raise InputError(
                f"{path} is one model file. To load a run's best model or a checkpoint, give its folder."
            )
        return path
    zoo = ZooFolder.around(path)
    if checkpoint is not None and not best:
        files = zoo.checkpoints() if zoo else checkpoints_in(path)
        steps = max(files, default=0) if checkpoint == "last" else checkpoint
        if steps not in files:
            raise InputError(
                f"{path} has no checkpoint at '{checkpoint}'. It has these steps: {list(files)}."
            )
        return files[int(steps)]
    final_file, best_file = (
        (zoo.final_model, zoo.best_model) if zoo else (path / FINAL_MODEL, path / BEST_MODEL)
    )
    if not (file := best_file if best else final_file).exists():
        hint = " It has a best model: pass --load-best." if best_file.exists() else ""
        hint += (
            " It has checkpoints: resume it, or pass --load-last-checkpoint."
            if checkpoints_in(path)
            else ""
        )
        raise InputError(f"{path} holds no {file.name}.{hint or runs_below(path)}")
    return file


def _describe(policy: Policy) -> dict[str, Any]:
    return {
        "agents": list(policy.group.agents),
        "observation_space": space_to_data(policy.group.observation_space),
        "action_space": space_to_data(policy.group.action_space),
        "state_space": None if policy.state_space is None else space_to_data(policy.state_space),
        "masked": policy.group.masked,
        "policy": policy.settings.model_dump(mode="json"),
    }


def _build(
    algo: str, data: dict[str, Any], trusted: list[str], device: torch.device, file: Path
) -> Policy:
    settings = find_algorithm(algo).policy.model_validate(data["policy"])
    if encoder := settings.policy_kwargs.own_encoder:
        require_trust([module_of(encoder)], trusted)
    observation_space, action_space = (
        space_from_data(data["observation_space"]),
        space_from_data(data["action_space"]),
    )
    group = Group(tuple(data["agents"]), observation_space, action_space, data["masked"])
    state_space = space_from_data(data["state_space"]) if data.get("state_space") else None
    record = find_algorithm(algo)
    network = record.algorithm.Network
    require_room_for_policy(group, settings, state_space, network, str(file), file.stat().st_size)
    with torch.random.fork_rng(devices=[]):  # loading must not disturb a run in the same process
        return record.make_policy(group, settings, device, state_space)
