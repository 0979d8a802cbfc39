"""The settings that algorithms with replay share, under SB3's names and counted in its ways."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from touchline.base.fields import Count, Integer, Positive, Proportion, Settings, one_message
from touchline.learning.replay.hindsight import HindsightSettings
from touchline.learning.schedules import Schedule

_HINDSIGHT_PATHS = (
    "stable_baselines3",
    "stable_baselines3.her",
    "stable_baselines3.her.her_replay_buffer",
)


def _buffer_name(value: Any) -> Any:
    path = f"{value.__module__}.{value.__name__}" if isinstance(value, type) else value
    package, _, name = path.rpartition(".") if isinstance(path, str) else ("", "", path)
    if package not in ("", *_HINDSIGHT_PATHS):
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


class BufferKwargs(HindsightSettings):
    handle_timeout_termination: bool = (
        True  # bootstrap at time limits; false treats them as terminations
    )


class ReplaySettings(Settings):
    learning_rate: Schedule = 3e-4  # a number or a schedule
    buffer_size: Count = 1_000_000  # steps, summed over envs
    learning_starts: Annotated[Integer, Field(ge=0)] = (
        100  # steps, summed over envs, of random actions and no learning
    )
    batch_size: Count = 256  # steps in a minibatch
    tau: Annotated[Proportion, Field(gt=0)] = (
        0.005  # how far a target network moves towards its network
    )
    gamma: Proportion = 0.99  # the discount
    train_freq: Frequency = (
        1  # steps of all envs between rounds of learning; or `[1, episode]`, with one env
    )
    gradient_steps: Annotated[Integer, Field(ge=-1)] = (
        1  # updates in a round; -1 for as many as there were new steps
    )
    n_steps: Count = 1  # the length of a return
    # `HerReplayBuffer` for hindsight replay.
    replay_buffer_class: Annotated[
        Literal["HerReplayBuffer"] | None, BeforeValidator(_buffer_name)
    ] = None
    replay_buffer_kwargs: BufferKwargs | None = None  # the buffer's options


class PrioritySettings(Settings):
    prioritized_replay: bool = False  # sample steps by their last error
    prioritized_replay_alpha: Proportion = (
        0.6  # a step's chance goes with (error + eps) to this power
    )
    prioritized_replay_beta0: Proportion = (
        0.4  # the correction for that, which rises to 1 over the run
    )
    prioritized_replay_eps: Positive = 1e-6  # added to each error
