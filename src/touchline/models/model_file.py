"""A model as one safetensors file: tensors, and a JSON description of all else.

`docs/models.md` gives the format.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open

from touchline import __version__
from touchline.algorithms import Record, admit, admit_stored, find_algorithm
from touchline.base import plain_data
from touchline.base.errors import InputError, RunError
from touchline.base.fields import Arguments, Settings
from touchline.base.files import write_whole
from touchline.base.references import module_of, require_trust
from touchline.envs.format.sides import Sharing, Sides
from touchline.envs.format.spaces import space_from_data, space_to_data
from touchline.envs.format.step_format import Group
from touchline.interop import fit
from touchline.models.competition.opponents import Opponents
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.view import Tensors
from touchline.parts.sizing.stored_size import require_room_for_policy
from touchline.settings.teams import TeamsSetting

if TYPE_CHECKING:
    from touchline.models.model import Model

FORMAT_VERSION = 3
# Earlier formats lack some entries. What those default to, here and in the settings, is what
# they meant.
_READABLE_FORMATS = (1, 2, 3)
_METADATA_KEY = "touchline_model"
_CARRIED = "carried."
_MOST_IDS = 10_000
_SIGNS_OF_DAMAGE = (SafetensorError, OSError, LookupError, TypeError, ValueError, RuntimeError)


class _StoredEnv(Settings):
    id: str | None
    factory: str | None
    kwargs: Arguments
    wrappers: list[tuple[str, Arguments]]
    packages: list[str]
    native: bool = False
    for_teams: bool = False


class _StoredSides(Settings):
    teams: TeamsSetting
    per_team: dict[str, str]  # the algorithm of each side that has settings of its own
    opponents: dict[str, str]
    opponents_digests: dict[str, str]
    self_play: bool


@dataclass(frozen=True)
class StoredModel:
    """What a model's file holds. `env` is its recipe's data, and the rest is as in `Model`."""

    algo: str
    policies: dict[str, Policy]
    env: dict[str, Any]
    steps: int
    is_team: bool
    joined_agents: tuple[str, ...]
    sides: Sides
    side_algos: dict[str, str]
    opponents: Opponents
    is_from_self_play: bool


def contents(model: "Model") -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """Return the arrays and the metadata of the model's file."""
    arrays = {}
    for group, policy in model.policies.items():
        carried = {_CARRIED + name: tensor for name, tensor in policy.carried.items()}
        for name, tensor in (policy.state_dict() | carried).items():
            if not tensor.isfinite().all():
                raise RunError(
                    f"After {model.steps:,} steps {group}/{name} is not finite, "
                    "so the model was not saved."
                )
            arrays[f"{group}/{name}"] = tensor.contiguous().numpy(force=True)
    description = {
        "format_version": FORMAT_VERSION,
        "touchline_version": __version__,
        "algo": model.algo,
        "steps": model.steps,
        "team": model.agents is not None,
        "env": model.recipe().to_data(),
        "groups": {group: _describe(policy) for group, policy in model.policies.items()},
    }
    if model.agents is not None:
        description["joined_agents"] = list(model.joined_agents)
    if teams := model.needs.sides.teams:
        description["teams"] = {side: list(members) for side, members in teams.items()}
    if model.side_algos:
        description["per_team"] = model.side_algos
    if model.opponents.names:
        description["opponents"] = model.opponents.names
        description["opponents_digests"] = model.opponents.digests
    if model.is_from_self_play:
        description["self_play"] = True
    return arrays, {_METADATA_KEY: json.dumps(plain_data.encode(description))}


def save(model: "Model", path: str | os.PathLike[str]) -> bytes:
    """Write the model's file, whole or not at all. Returns what it wrote."""
    content = safetensors.numpy.save(*contents(model))
    write_whole(Path(path), content)
    return content


def read(
    file: Path, trusted: list[str], device: torch.device, algo: str | type | None = None
) -> StoredModel:
    """Read a model's file, which may import the `trusted` modules and no others.

    `algo` is the user's word for the algorithm, and takes the place of the file's.
    """
    named = None if algo is None else find_algorithm(admit(algo))
    try:
        with safe_open(file, "pt") as stored:
            description = _read_description(stored.metadata() or {}, file)
            record = named or find_algorithm(admit_stored(description["algo"], trusted))
            stored_sides = _StoredSides(
                teams=description.get("teams", {}),
                per_team=description.get("per_team", {}),
                opponents=description.get("opponents", {}),
                opponents_digests=description.get("opponents_digests", {}),
                self_play=description.get("self_play", False),
            )
            sides = Sides(stored_sides.teams)
            side_algos = {
                side: record.name if name == description["algo"] else admit_stored(name, trusted)
                for side, name in stored_sides.per_team.items()
            }
            apart: dict[str, Sharing] = {}
            policies = {}
            for group, data in description["groups"].items():
                side = str(sides.of(data["agents"][0]))
                own = find_algorithm(side_algos.get(side, record.name))
                # The user's code may have changed since, which is no damage to the file.
                may_misfit = own is named or not own.is_built_in
                policy = _build_policy(own, data, sides, trusted, device, file, may_misfit)
                if side in side_algos or stored_sides.self_play:
                    apart[side] = policy.settings.team.share_policy
                culprit = own.name if may_misfit else policy.settings.policy_kwargs.own_encoder
                _fill(policy, _tensors_of(group, stored), file, culprit)
                policies[group] = policy
        return StoredModel(
            algo=record.name,
            policies=policies,
            env=_StoredEnv.model_validate(description["env"]).model_dump(),
            steps=description["steps"],
            is_team=description.get("team", False),
            joined_agents=_joined_agents(description, policies),
            sides=Sides(sides.teams, apart),
            side_algos=side_algos,
            opponents=Opponents(
                stored_sides.opponents, stored_sides.opponents_digests, tuple(trusted)
            ),
            is_from_self_play=stored_sides.self_play,
        )
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        reason = " ".join(repr(error).split())[:300]
        raise InputError(f"{file} is damaged, or is not a Touchline model: {reason}") from error


def _describe(policy: Policy) -> dict[str, Any]:
    trained_ids = policy.network.team.trained_ids
    described = {
        "agents": list(policy.group.agents),
        "observation_space": space_to_data(policy.group.observation_space),
        "action_space": space_to_data(policy.group.action_space),
        "state_space": None if policy.state_space is None else space_to_data(policy.state_space),
        "masked": policy.group.masked,
        "policy": policy.settings.model_dump(mode="json"),
    }
    if trained_ids is not None:
        described["trained_ids"] = trained_ids
    if policy.group.takes_turns:
        described["takes_turns"] = True
    return described


def _read_description(metadata: dict[str, str], file: Path) -> dict[str, Any]:
    description = plain_data.decode(json.loads(metadata[_METADATA_KEY]))
    if description["format_version"] not in _READABLE_FORMATS:
        raise InputError(
            f"{file} is in format {description['format_version']}, from Touchline "
            f"{description.get('touchline_version')}. "
            f"This version reads up to format {FORMAT_VERSION}: upgrade it."
        )
    return description


def _build_policy(
    record: Record,
    data: dict[str, Any],
    sides: Sides,
    trusted: list[str],
    device: torch.device,
    file: Path,
    may_misfit: bool,
) -> Policy:
    try:
        settings = record.policy.model_validate(data["policy"])
    except ValidationError as error:
        if not may_misfit:
            raise
        keys = ", ".join(".".join(map(str, fault["loc"])) for fault in error.errors())
        raise InputError(
            f"{record.name} does not fit {file}: it cannot take the stored settings {keys}."
        ) from error
    if settings.policy_kwargs.own_encoder:
        require_trust([module_of(settings.policy_kwargs.own_encoder)], trusted)

    observation_space = space_from_data(data["observation_space"])
    action_space = space_from_data(data["action_space"])
    state_space = space_from_data(data["state_space"]) if data.get("state_space") else None
    agents = tuple(data["agents"])
    declared_sides = tuple(sides.assign(agents).values()) if sides.teams else ()
    takes_turns = bool(data.get("takes_turns"))
    group = Group(
        agents, observation_space, action_space, data["masked"], declared_sides, takes_turns
    )
    trained_ids = data.get("trained_ids")
    if trained_ids is not None and trained_ids not in range(_MOST_IDS + 1):
        raise ValueError(f"trained_ids must be from 0 to {_MOST_IDS}")
    network = record.algorithm.Network
    with torch.random.fork_rng(devices=[]):  # loading must not disturb a run in the same process
        stored_bytes = file.stat().st_size
        require_room_for_policy(group, settings, state_space, network, str(file), stored_bytes)
        return record.make_policy(group, settings, device, state_space, trained_ids)


def _tensors_of(group: str, stored: Any) -> Tensors:
    prefix = f"{group}/"
    names = stored.keys()
    return {
        name.removeprefix(prefix): stored.get_tensor(name)
        for name in names
        if name.startswith(prefix)
    }


def _fill(policy: Policy, tensors: Tensors, file: Path, culprit: str | None) -> None:
    """Give a policy its stored tensors. `culprit` is the user's code to blame for a misfit."""
    weights = {}
    for name, tensor in tensors.items():
        if name.startswith(_CARRIED):
            policy.carried[name.removeprefix(_CARRIED)] = tensor.clone()
        else:
            weights[name] = tensor
    if culprit:
        fit.refuse(fit.in_weights(weights, policy.state_dict()), f"{culprit} does not fit {file}")
    policy.load_state_dict(weights)


def _joined_agents(description: dict[str, Any], policies: dict[str, Policy]) -> tuple[str, ...]:
    agents = [agent for policy in policies.values() for agent in policy.group.agents]
    if "joined_agents" in description:
        if sorted(description["joined_agents"]) not in (sorted(agents), []):
            raise ValueError("joined_agents are not the model's agents")
        return tuple(description["joined_agents"])
    # A file of 0.1.0 lacks the entry, but the agents of a single group are in the env's order.
    first, *others = policies.values()
    reads_observations = first.settings.team.critic_input == "observations"
    is_central = first.state_space is not None
    return tuple(agents) if is_central and reads_observations and not others else ()
