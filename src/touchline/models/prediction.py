"""From what a user hands to `predict`, checked, to one group's rows and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from touchline.base.errors import InputError
from touchline.envs.format.masks import MASK_KEY, flat_mask, without_legal_action
from touchline.envs.format.spaces import Leaves, choice_counts
from touchline.envs.format.step_format import Group
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.view import Tensors, View, view_in

State = dict[str, Tensors]  # by group


@dataclass(frozen=True)
class Batch:
    """One agent's inputs, each [env, ...]."""

    shape: tuple[int, ...]  # () if it was given one observation
    raw: dict[str, np.ndarray]
    masks: np.ndarray | None
    starts: np.ndarray
    absent: np.ndarray

    @classmethod
    def of(cls, group: Group, observation: Any, mask: Any, episode_start: Any, alive: Any) -> Self:
        raw, shape = _checked(Leaves(group.observation_space), observation)
        envs = shape[0] if shape else 1
        starts, absent = _flags("episode_start", episode_start, envs), ~_flags("alive", alive, envs)
        masks = _masks(
            group, raw.get(MASK_KEY) if mask is None and group.masked else mask, absent, bool(shape)
        )
        return cls(shape, raw, masks, starts, absent)


def predict_group(
    policy: Policy,
    batches: Mapping[str, Batch],
    state: Tensors | None,
    generator: np.random.Generator | None,
) -> tuple[dict[str, Any], Tensors]:
    """The actions of the group's agents that have a batch, and the state to keep, which may be empty."""
    agents, leaves = policy.group.agents, Leaves(policy.group.observation_space)
    given = {slot: batches[agent] for slot, agent in enumerate(agents) if agent in batches}
    first = next(iter(given.values()))
    grid = (len(first.starts), len(agents))

    def rows(parts: Mapping[int, np.ndarray | None], filler: np.ndarray) -> np.ndarray:
        columns = [parts.get(slot) for slot in range(len(agents))]
        blank = np.broadcast_to(filler, (grid[0], *filler.shape))
        return np.stack([blank if column is None else column for column in columns], 1).reshape(
            -1, *filler.shape
        )

    blanks = leaves.split(leaves.blank())
    raw = {
        key: rows({slot: b.raw[key] for slot, b in given.items()}, np.asarray(blanks[key]))
        for key in blanks
    }
    absent = rows({slot: batch.absent for slot, batch in given.items()}, np.array(True))
    starts = rows({slot: batch.starts for slot, batch in given.items()}, np.array(True))
    masks = None
    if any(batch.masks is not None for batch in given.values()):
        everything = np.ones(sum(choice_counts(policy.group.action_space)), bool)
        masks = torch.from_numpy(
            rows({slot: batch.masks for slot, batch in given.items()}, everything)
        )

    earlier = None
    if state is not None:
        if len(state["absent"]) != len(absent):
            raise InputError(
                "This state belongs to a batch of another size. Pass state=None to start afresh."
            )
        earlier, starts = view_in(state), starts | state["absent"].numpy()
    stacks = policy.pipeline(raw, earlier and earlier.observations, starts)
    memory = policy.network.blank_memory(grid[0]) if earlier is None else earlier.memory
    actions, memory = policy.choose(
        View(stacks, masks, starts={"actor": torch.from_numpy(starts)}, memory=memory), generator
    )

    actions = actions.reshape(*grid, *actions.shape[1:])
    chosen = {agents[slot]: actions[:, slot] if first.shape else actions[0, slot] for slot in given}
    is_needed = memory or policy.pipeline.frame_stack > 1
    return chosen, View(stacks, memory=memory).columns() | {
        "absent": torch.from_numpy(absent)
    } if is_needed else {}


def _checked(leaves: Leaves, observation: Any) -> tuple[dict[str, np.ndarray], tuple[int, ...]]:
    try:
        raw = {key: np.asarray(part) for key, part in leaves.split(observation).items()}
    except (LookupError, TypeError) as error:
        raise InputError(f"The observation lacks a part of {leaves.space}: {error!r}") from error
    key, first = next(iter(raw.items()))
    batch = first.shape[: max(first.ndim - len(leaves.spaces[key].shape), 0)][:1]
    for key, array in raw.items():
        shape = leaves.spaces[key].shape
        if array.shape != batch + shape:
            raise InputError(
                f"Expected '{key}' shaped {shape}, or a batch of those, but got {array.shape}. "
                "Pass observations unstacked, as the model's make_env() gives them."
            )
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise InputError(f"'{key}' is not finite.")
        if array.dtype.kind == "f" and leaves.spaces[key].dtype.kind != "f" and (array % 1).any():
            raise InputError(f"'{key}' must hold whole numbers. Pass observations unnormalised.")
    return raw if batch else {key: array[None] for key, array in raw.items()}, batch


def _flags(name: str, given: Any, envs: int) -> np.ndarray:
    flags = np.asarray(given, bool)  # None is false
    if flags.shape not in ((), (1,), (envs,)):
        raise InputError(
            f"{name} needs one entry for each of {envs} envs, and has the shape {flags.shape}."
        )
    return np.broadcast_to(flags, envs)


def _masks(group: Group, mask: Any, absent: np.ndarray, is_batch: bool) -> np.ndarray | None:
    envs = len(absent)
    if mask is None:
        if group.masked:
            raise InputError(
                "This model was trained with action masks: pass action_mask=, with all ones for no limit."
            )
        return None
    flat, width = flat_mask(mask, batched=is_batch), sum(choice_counts(group.action_space))
    if not width:
        raise InputError("Action masks need Discrete or MultiDiscrete actions.")
    if flat.size != envs * width:
        raise InputError(
            f"Expected {width} mask entries for each of {envs} observations, got {flat.size}."
        )
    masks = flat.reshape(envs, width) | absent[:, None]
    if without_legal_action(masks, group.action_space).any():
        raise InputError("The action mask leaves no legal action.")
    return masks
