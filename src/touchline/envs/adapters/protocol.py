"""What a pool asks of the envs behind it.

A slice is a run of a pool's envs. `EnvSlice` steps single envs in turn. Any source of batched envs
becomes one more slice by following `Slice`, and reaches the pool through a `BatchedFactory`.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, runtime_checkable

import gymnasium as gym
from pettingzoo import AECEnv, ParallelEnv

from touchline.envs.format.infos import Info, InfoRequest
from touchline.envs.format.step_format import Layout, Needs, Report, StepArrays

AnyEnv: TypeAlias = gym.Env | ParallelEnv | AECEnv
MakeEnv: TypeAlias = Callable[[], AnyEnv]


class Slice(Protocol):
    """Some of a pool's envs, which read and write their own rows of the pool's arrays.

    Every list that a method takes or returns has an entry for each env of the slice, in order.
    A new slice has been reset. The pool calls `layouts`, then `bind`, and then the rest in any
    order. Arguments and results may cross to another process, so they must be picklable.
    """

    def layouts(self) -> list[Layout]:
        """Return each env's groups and spaces."""

    def bind(self, arrays: StepArrays) -> None:
        """Keep the whole pool's arrays, and write the first observations, masks and `alive`."""

    def reset(self, seed: int | None) -> None:
        """Start new episodes. With a seed, the env in row i gets `env_seed(seed, i)`."""

    def step(self, request: InfoRequest | None) -> Report:
        """Step each env on the actions in the arrays, and write the outcome there.

        An env resets in the step in which it ends, with its last observation kept beside the new
        one. A slice whose source resets a step later must hide that step, or, if `Needs` allows
        it, mark the env absent from it. The report holds the scored episodes, and only those infos
        that `request` asks for.
        """

    def infos(self) -> list[Info]:
        """Return a copy of the info of each env's latest step or reset."""

    def has(self, name: str) -> list[bool]:
        """Say whether each env has the attribute `name`."""

    def call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], limit: int | None = None
    ) -> list[Any]:
        """Call a method or read an attribute, on every env or on the first `limit`."""

    def state_dict(self) -> list[dict[str, Any]]:
        """Return each env's state as plain data and arrays.

        States go by env, so that a run can resume with another number of workers.
        """

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[bool]:
        """Restore each env, and say whether it came back exactly.

        The arrays already hold the saved observations. For an env that did not come back, the
        pool writes a truncation. In place of its next step, that env must only reset and write
        its new observation, and its step info is None.
        """

    def close(self) -> None:
        """Release whatever the envs hold."""


@runtime_checkable
class BatchedFactory(Protocol):
    """An env factory that can also make a whole slice, whose envs are stepped at once."""

    def __call__(self) -> AnyEnv:
        """Make one env, for what needs a single one, such as a video."""

    def make_slice(self, rows: range, seed: int, needs: Needs) -> Slice:
        """Make the envs of the pool's `rows`. The env in row i gets `env_seed(seed, i)`."""

    def with_time_limit(self, steps: int) -> MakeEnv:
        """Return a factory like this one, whose episodes are truncated after `steps` steps."""

    def with_backstop(self) -> MakeEnv:
        """Return a factory like this one, in whose envs no episode lasts for ever."""
