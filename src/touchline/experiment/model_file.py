"""A model as one safetensors file: tensors, and a JSON description of all else. `docs/runs.md` gives the format."""

import json
import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from touchline import __version__, plain_data
from touchline.algorithms import find_algorithm
from touchline.envs.recipe import EnvRecipe
from touchline.envs.spaces import space_from_data, space_to_data
from touchline.envs.step_format import Group
from touchline.errors import InputError, RunError, did_you_mean
from touchline.experiment.files import write_whole
from touchline.experiment.model import Model
from touchline.learning.fields import Arguments, Settings
from touchline.learning.hardware import choose_device
from touchline.learning.policy import Policy
from touchline.references import module_of, require_trust

FORMAT_VERSION = 2
# Format 1 lacks the entries for teams. What they default to here and in the settings is what it meant.
_READABLE = (1, 2)
FINAL_MODEL = "model.safetensors"
BEST_MODEL = "best_model.safetensors"
_METADATA_KEY = "touchline_model"


class _StoredEnv(Settings):
    id: str | None
    factory: str | None
    kwargs: Arguments
    wrappers: list[tuple[str, Arguments]]
    packages: list[str]


def save(model: Model, path: Path) -> None:
    tensors = {
        f"{group}/{name}": tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
        for group, policy in model.policies.items()
        for name, tensor in policy.state_dict().items()
    }
    for name, tensor in tensors.items():
        if not tensor.isfinite().all():
            raise RunError(f"After {model.steps:,} steps {name} is not finite, so the model was not saved.")
    description = {
        "format_version": FORMAT_VERSION,
        "touchline_version": __version__,
        "algo": model.algo,
        "steps": model.steps,
        "team": model.agents is not None,
        "env": model.recipe().to_data(),
        "groups": {name: _describe(policy) for name, policy in model.policies.items()},
    }
    write_whole(path, safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(plain_data.encode(description))}))


def load(
    path: str | os.PathLike[str],
    *,
    best: bool = False,
    trust: str | Iterable[str] = (),
    device: str = "cpu",
    seed: int = 0,
) -> Model:
    """The model in a file or a run folder: its final one, or with `best` the one that evaluated best.

    `trust` names the modules of your own that the file may import. `seed` is for sampled actions.
    """
    file, trusted = _locate(Path(path), best), [trust] if isinstance(trust, str) else list(trust)
    try:
        with safe_open(file, "pt") as stored:
            description = plain_data.decode(json.loads((stored.metadata() or {})[_METADATA_KEY]))
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
        if description["format_version"] not in _READABLE:
            raise InputError(
                f"{file} is in format {description['format_version']}, from Touchline "
                f"{description.get('touchline_version')}. This version reads up to format {FORMAT_VERSION}: upgrade it."
            )
        policies = {}
        for group, data in description["groups"].items():
            policies[group] = _build(description["algo"], data, trusted, choose_device(device))
            prefix = f"{group}/"
            policies[group].load_state_dict(
                {k.removeprefix(prefix): t for k, t in tensors.items() if k.startswith(prefix)}
            )
        env = _StoredEnv.model_validate(description["env"]).model_dump()
        recipe = partial(EnvRecipe.from_data, env, trusted)
        model = Model(description["algo"], policies, recipe, seed, description.get("team", False))
        model.steps = description["steps"]
    except InputError:
        raise
    except (SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError) as error:
        reason = " ".join(repr(error).split())[:300]
        raise InputError(f"{file} is damaged, or is not a Touchline model: {reason}") from error
    return model


def _locate(path: Path, best: bool) -> Path:
    if path.is_dir():
        file = path / (BEST_MODEL if best else FINAL_MODEL)
        if not file.exists():
            hint = " It has a best model: pass --load-best." if (path / BEST_MODEL).exists() else ""
            raise InputError(f"{path} holds no {file.name}.{hint}")
        return file
    if not path.exists():
        nearby = [other.name for other in path.parent.glob("*")]
        raise InputError(f"There is no run folder or model file at {path}.{did_you_mean(path.name, nearby)}")
    if best and path.name != BEST_MODEL:
        raise InputError(f"{path} is one model file. To load a run's best model, give the run's folder.")
    return path


def _describe(policy: Policy) -> dict[str, Any]:
    return {
        "agents": list(policy.group.agents),
        "observation_space": space_to_data(policy.group.observation_space),
        "action_space": space_to_data(policy.group.action_space),
        "state_space": None if policy.state_space is None else space_to_data(policy.state_space),
        "masked": policy.group.masked,
        "policy": policy.settings.model_dump(mode="json"),
    }


def _build(algo: str, data: dict[str, Any], trusted: list[str], device: torch.device) -> Policy:
    settings = find_algorithm(algo).policy.model_validate(data["policy"])
    if encoder := settings.policy_kwargs.own_encoder:
        require_trust([module_of(encoder)], trusted)
    observation_space, action_space = space_from_data(data["observation_space"]), space_from_data(data["action_space"])
    group = Group(tuple(data["agents"]), observation_space, action_space, data["masked"])
    state_space = space_from_data(data["state_space"]) if data.get("state_space") else None
    with torch.random.fork_rng(devices=[]):  # loading must not disturb a run in the same process
        return Policy(group, settings, device, state_space)
