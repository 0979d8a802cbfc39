"""The settings that algorithms with replay share, under SB3's names and counted in its ways."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from touchline.base.fields import (
    Count,
    Fault,
    Integer,
    Positive,
    Proportion,
    Settings,
    one_message,
    setting,
)
from touchline.parts.settings.exploration import NoiseSettings
from touchline.parts.settings.learning import AlgorithmSettings, SdeSettings, unused
from touchline.parts.settings.policy import PolicySettings

SMALLEST_COMPRESSED = 256
"""The bytes that a part of an observation must have for `compress_replay` to compress it."""

_HINDSIGHT_PACKAGES = (
    "",
    "stable_baselines3",
    "stable_baselines3.her",
    "stable_baselines3.her.her_replay_buffer",
)


def _buffer_name(value: Any) -> Any:
    path = f"{value.__module__}.{value.__name__}" if isinstance(value, type) else value
    if not isinstance(path, str):
        return path
    package, _, name = path.rpartition(".")
    if package not in _HINDSIGHT_PACKAGES:
        raise ValueError(
            "buffer classes written against SB3 are not supported; there is only HerReplayBuffer"
        )
    return name


def _steps_unless_said(value: int | tuple[int, str]) -> int | tuple[int, str]:
    return value[0] if isinstance(value, tuple) and value[1] == "step" else value


Frequency = Annotated[
    Count | tuple[Count, Literal["step", "episode"]],
    one_message("expected a number of steps, or a number and a unit as in [1, episode]"),
    AfterValidator(_steps_unless_said),
]
"""A number of steps, or a number of episodes as in `[1, episode]`."""


class HindsightSettings(Settings):
    """The `replay_buffer_kwargs` of hindsight replay."""

    goal_selection_strategy: Literal["future", "final", "episode"] = setting(
        "future",
        "hindsight's goal was achieved in a `future` step, in the `final` one, or anywhere in "
        "the `episode`",
    )
    n_sampled_goal: Count = setting(
        4, "samples that get a new goal, for each one that keeps its own"
    )
    copy_info_dict: bool = setting(False, "keep each step's info, for `compute_reward` to read")


class BufferKwargs(HindsightSettings):
    """All of `replay_buffer_kwargs`."""

    handle_timeout_termination: bool = setting(
        True, "bootstrap at time limits; false treats them as terminations"
    )


class PrioritySettings(AlgorithmSettings):
    """The settings of prioritised replay."""

    prioritized_replay: bool = setting(False, "sample steps by their last error")
    prioritized_replay_alpha: Proportion = setting(
        0.6, "a step's chance goes with (error + eps) to this power"
    )
    prioritized_replay_beta0: Proportion = setting(
        0.4, "the correction for that, which rises to 1 over the run"
    )
    prioritized_replay_eps: Positive = setting(1e-6, "added to each error")

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if not self.prioritized_replay:
            keys = [key for key in PrioritySettings.model_fields if key.startswith("prioritized")]
            yield from unused(self, keys, "prioritized_replay: true")


class BufferSettings(AlgorithmSettings):
    """The settings of any kind of `Replay`: how much it holds, and when it is learned from."""

    buffer_size: Count = setting(1_000_000, "steps, summed over envs")
    learning_starts: Annotated[Integer, Field(ge=0)] = setting(
        100, "steps, summed over envs, of random actions and no learning"
    )
    batch_size: Count = setting(256, "steps in a minibatch")
    tau: Annotated[Proportion, Field(gt=0)] = setting(
        0.005, "how far a target network moves towards its network"
    )
    train_freq: Frequency = setting(
        1, "steps of all envs between rounds of learning; or `[1, episode]`, with one env"
    )
    gradient_steps: Annotated[Integer, Field(ge=-1)] = setting(
        1, "updates in a round; -1 for as many as there were new steps"
    )
    compress_replay: bool = setting(False, "keep images and other large arrays compressed")

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if isinstance(self.train_freq, tuple) and n_envs > 1:
            yield ("train_freq",), "it can count episodes only with n_envs: 1"


class ReplaySettings(BufferSettings):
    """The settings of an algorithm that learns from a `ReplayBuffer`."""

    n_steps: Count = setting(1, "the length of a return")
    replay_buffer_class: Annotated[
        Literal["HerReplayBuffer"] | None, BeforeValidator(_buffer_name)
    ] = setting(None, "`HerReplayBuffer` for hindsight replay")
    replay_buffer_kwargs: BufferKwargs | None = setting(None, "the buffer's options")

    @property
    def buffer_options(self) -> BufferKwargs:
        """The buffer's options, or their defaults."""
        return self.replay_buffer_kwargs or BufferKwargs()

    def clashes(self, policy: PolicySettings, n_envs: int) -> Iterator[Fault]:
        yield from super().clashes(policy, n_envs)
        if self.replay_buffer_class is None:
            keys = HindsightSettings.model_fields
            needed = "replay_buffer_class: HerReplayBuffer"
            yield from unused(self.buffer_options, keys, needed, "replay_buffer_kwargs")
        elif self.n_steps > 1:
            yield ("n_steps",), "hindsight replay works on single steps, so it must be 1"


class ExplorerSettings(NoiseSettings, ReplaySettings):
    """The settings of an algorithm whose `Explorer` gathers Box actions for a replay."""


class SdeExplorerSettings(SdeSettings, ExplorerSettings):
    """The same for an actor that may explore with gSDE."""

    use_sde_at_warmup: bool = setting(
        False, "explore with gSDE, not uniformly, before `learning_starts`"
    )

    def idle(self, policy: PolicySettings) -> Iterator[Fault]:
        yield from super().idle(policy)
        if not policy.explores_by_state:
            yield from unused(self, ["use_sde_at_warmup"], "use_sde: true")
