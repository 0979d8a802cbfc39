"""Makes the slices in which a pool steps a batch, and single envs from the same source."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from touchline.base.errors import InputError
from touchline.envs.adapters.batched.batch_slice import BatchSlice, StepLimit, blaming
from touchline.envs.adapters.batched.protocol import Batch
from touchline.envs.adapters.env_slice import EnvSlice
from touchline.envs.adapters.protocol import AnyEnv, MakeEnv, Slice
from touchline.envs.adapters.team_scoring import TeamScored
from touchline.envs.families.batched.single import SingleEnv, SingleTeam
from touchline.envs.format.step_format import Needs
from touchline.envs.wrappers.time_limits import LONGEST_EPISODE, with_backstop, with_time_limit

# From a number of envs, their arguments, and whether to read action masks.
MakeBatch = Callable[[int, dict[str, Any], bool], Batch]

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class BatchFactory:
    """A `BatchedFactory` for any source of a `Batch`."""

    make_batch: MakeBatch
    kwargs: dict[str, Any]
    limit: StepLimit | None = None

    def __post_init__(self) -> None:
        if "num_envs" in self.kwargs:
            raise InputError("env_kwargs cannot set num_envs for a batched env. Set n_envs.")

    def __call__(self) -> AnyEnv:
        """Make one scored env, from a batch of one."""
        return self._single_factory(uses_masks=True)()

    def make_slice(self, rows: range, seed: int, needs: Needs) -> Slice:
        """Make the slice that holds these rows of a pool."""
        with ExitStack() as unless_kept, blaming(rows):
            batch = self.make_batch(len(rows), self.kwargs, needs.masks)
            unless_kept.callback(batch.close)
            if needs.allows_absence or not batch.restarts_late:
                made = BatchSlice(batch, rows, seed, needs, self.limit)
                unless_kept.pop_all()
                return made
        logger.warning(
            "This vector env spends a step on each reset, which only PPO, A2C and evaluation can "
            "leave out. So its envs are made one by one, with num_envs=1, which is slower. With "
            "same-step or disabled autoreset they would stay one batch."
        )
        return EnvSlice(self._single_factory(needs.masks), rows, seed, needs)

    def with_time_limit(self, steps: int) -> Self:
        """Return a factory like this one, whose slices truncate episodes after `steps` steps."""
        return replace(self, limit=StepLimit(steps))

    def with_backstop(self) -> Self:
        """Return a factory like this one, in whose envs no episode lasts for ever."""
        return replace(self, limit=StepLimit(LONGEST_EPISODE, is_backstop=True))

    def _single_factory(self, uses_masks: bool) -> MakeEnv:
        make_env = partial(self._make_single, uses_masks)
        if self.limit is None:
            return make_env
        if self.limit.is_backstop:
            return with_backstop(make_env)
        return with_time_limit(make_env, self.limit.steps)

    def _make_single(self, uses_masks: bool) -> AnyEnv:
        render_mode = self.kwargs.get("render_mode")
        kwargs = self.kwargs
        if render_mode == "human":  # few batches have a window of their own
            kwargs = kwargs | {"render_mode": "rgb_array"}
        batch = self.make_batch(1, kwargs, uses_masks)
        if batch.is_team:
            return TeamScored(SingleTeam(batch, render_mode))
        return SingleEnv(batch, render_mode)


def refuse_own_arguments(env_id: str, kwargs: dict[str, Any], reserved: tuple[str, ...]) -> None:
    """Refuse the arguments of a library that Touchline must choose itself."""
    for key in reserved:
        if key in kwargs:
            raise InputError(f"env_kwargs cannot set {key} for {env_id}: Touchline sets it.")
