"""The settings that algorithms with replay share, under SB3's names and counted in its ways."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from touchline.learning.fields import Count, Integer, Positive, Proportion, Settings, one_message
from touchline.learning.replay.hindsight import HindsightSettings
from touchline.learning.schedules import Schedule

_HINDSIGHT_PATHS = ("stable_baselines3", "stable_baselines3.her", "stable_baselines3.her.her_replay_buffer")


def _buffer_name(value: Any) -> Any:
    path = f"{value.__module__}.{value.__name__}" if isinstance(value, type) else value
    package, _, name = path.rpartition(".") if isinstance(path, str) else ("", "", path)
    return name if package in ("", *_HINDSIGHT_PATHS) else path


def _steps_unless_said(value: int | tuple[int, str]) -> int | tuple[int, str]:
    return value[0] if isinstance(value, tuple) and value[1] == "step" else value


Frequency = Annotated[
    Count | tuple[Count, Literal["step", "episode"]],
    one_message("expected a number of steps, or a number and a unit as in [1, episode]"),
    AfterValidator(_steps_unless_said),
]


class ReplaySettings(Settings):
    learning_rate: Schedule = 3e-4
    buffer_size: Count = 1_000_000
    learning_starts: Annotated[Integer, Field(ge=0)] = 100
    batch_size: Count = 256
    tau: Annotated[Proportion, Field(gt=0)] = 0.005
    gamma: Proportion = 0.99
    train_freq: Frequency = 1
    gradient_steps: Annotated[Integer, Field(ge=-1)] = 1
    n_steps: Count = 1
    replay_buffer_class: Annotated[Literal["HerReplayBuffer"] | None, BeforeValidator(_buffer_name)] = None
    replay_buffer_kwargs: HindsightSettings | None = None


class PrioritySettings(Settings):
    prioritized_replay: bool = False
    prioritized_replay_alpha: Proportion = 0.6
    prioritized_replay_beta0: Proportion = 0.4
    prioritized_replay_eps: Positive = 1e-6
