"""The choices in Atari preprocessing, which the wrapper chain and the fused step share."""

from dataclasses import dataclass

from touchline.base.errors import InputError
from touchline.envs.wrappers.common import require_at_least


@dataclass(frozen=True, kw_only=True)
class AtariOptions:
    """The options of `AtariWrapper` and `make_atari_env`, which `docs/atari.md` explains.

    The first six have the names and defaults of Stable-Baselines3's `AtariWrapper`.
    """

    noop_max: int = 30
    frame_skip: int = 4
    screen_size: int | tuple[int, int] = 84  # one side, or (width, height)
    terminal_on_life_loss: bool = True
    clip_reward: bool = True
    action_repeat_probability: float | None = None  # None keeps the id's own sticky actions
    fire_reset: bool = True
    grayscale: bool = True
    grayscale_before_max: bool = True  # False is SB3's order: slower, and not the same pixels

    def __post_init__(self) -> None:
        require_at_least(0, noop_max=self.noop_max)
        require_at_least(1, frame_skip=self.frame_skip, width=self.size[0], height=self.size[1])
        probability = self.action_repeat_probability
        if probability is not None and not 0 <= probability < 1:
            raise InputError(f"action_repeat_probability must be in [0, 1), not {probability}.")

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height of a frame."""
        if isinstance(self.screen_size, tuple | list):
            return self.screen_size
        return self.screen_size, self.screen_size

    @property
    def reads_grey_screen(self) -> bool:
        """Whether the emulator itself turns the screen grey."""
        return self.grayscale and self.grayscale_before_max
