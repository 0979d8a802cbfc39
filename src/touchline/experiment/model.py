"""A trained agent that stands alone."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from touchline.envs.gym_adapter import MASK_KEY, flat_mask
from touchline.envs.recipe import EnvRecipe
from touchline.envs.spaces import Leaves
from touchline.envs.step_format import SOLO, Group, Groups, without_legal_action
from touchline.errors import InputError
from touchline.experiment import seeds
from touchline.learning.policy import Policy

State = dict[str, Tensor]


class Model:
    """A policy for each group of agents, with its normalisation and the recipe of its env."""

    def __init__(self, algo: str, policies: dict[str, Policy], recipe: Callable[[], EnvRecipe], seed: int) -> None:
        self.algo = algo
        self.policies = policies
        self.recipe = recipe  # a function, since a stored recipe may import code that `predict` does not need
        self.steps = 0
        self._generator = torch.Generator().manual_seed(seeds.derive(seed, "predict"))
        self._policy = policies[SOLO]
        self.observation_space = self._policy.group.observation_space
        self.action_space = self._policy.group.action_space
        self._leaves = Leaves(self.observation_space)
        self.uses_masks = self._policy.group.masked

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        *,
        deterministic: bool = True,
        episode_start: Any = None,
        action_mask: Any = None,
    ) -> tuple[Any, State | None]:
        """The action for an observation as the env gives it, or the actions for a batch of them.

        Pass back the returned state, which carries the frame stack. At a new episode pass None for it, or in a
        batch mark the envs that have just reset in `episode_start` [env].
        """
        raw, batched = self._as_batch(observation)
        rows = len(next(iter(raw.values())))
        if state is not None and any(len(stack) != rows for stack in state.values()):
            raise InputError("This state belongs to a batch of another size. Pass state=None to start afresh.")
        starts = None if episode_start is None else np.broadcast_to(np.asarray(episode_start, bool), rows)
        pipeline = self._policy.pipeline
        inputs = pipeline(raw, state, starts)
        masks = self._masks(raw.get(MASK_KEY) if action_mask is None and self.uses_masks else action_mask, rows)
        actions = self._policy.choose(inputs, masks, None if deterministic else self._generator)
        return actions if batched else actions[0], inputs if pipeline.frame_stack > 1 else None

    def make_env(self, **env_kwargs: Any) -> gym.Env:
        """The env that the model was trained on, with its wrappers. Arguments go on top of the stored ones."""
        return self.recipe().with_kwargs(env_kwargs).factory()()

    def require_fit(self, groups: Groups) -> None:
        """Refuse an env that this model cannot play."""
        for name, policy in self.policies.items():
            if _interface(policy.group) != _interface(groups[name]):
                raise InputError(f"The env does not fit the model: it has {groups[name]}, not {policy.group}.")

    def _as_batch(self, observation: Any) -> tuple[dict[str, np.ndarray], bool]:
        try:
            raw = {key: np.asarray(part) for key, part in self._leaves.split(observation).items()}
        except (LookupError, TypeError) as error:
            raise InputError(f"The observation lacks a part of {self.observation_space}: {error!r}") from error
        key, first = next(iter(raw.items()))
        batch = first.shape[: max(first.ndim - len(self._leaves.spaces[key].shape), 0)][:1]
        for key, array in raw.items():
            shape = self._leaves.spaces[key].shape
            if array.shape != batch + shape:
                raise InputError(
                    f"Expected '{key}' shaped {shape}, or a batch of those, but got {array.shape}. "
                    "Pass observations unstacked, as the model's make_env() gives them."
                )
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise InputError(f"'{key}' is not finite.")
            if array.dtype.kind == "f" and self._leaves.spaces[key].dtype.kind != "f" and (array % 1).any():
                raise InputError(f"'{key}' must hold whole numbers. Pass observations unnormalised.")
        return (raw, True) if batch else ({key: array[None] for key, array in raw.items()}, False)

    def _masks(self, mask: Any, rows: int) -> Tensor | None:
        if mask is None:
            if self.uses_masks:
                raise InputError("This model was trained with action masks: pass action_mask=.")
            return None
        flat, width = flat_mask(mask), self._policy.network.distribution.width
        if not isinstance(self.action_space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
            raise InputError("Action masks need Discrete or MultiDiscrete actions.")
        if flat.size != rows * width:
            raise InputError(f"Expected {width} mask entries for each of {rows} observations, got {flat.size}.")
        masks = flat.reshape(rows, width)
        if without_legal_action(masks, self.action_space).any():
            raise InputError("The action mask leaves no legal action.")
        return torch.tensor(masks)


def _interface(group: Group) -> tuple[Any, ...]:
    """What must stay the same for a policy to play. An observation's bounds may change with the env's arguments."""
    leaves = Leaves(group.observation_space).spaces
    kinds = {key: (s.shape, s.dtype.kind) if isinstance(s, gym.spaces.Box) else s for key, s in leaves.items()}
    return kinds, group.action_space, group.masked
