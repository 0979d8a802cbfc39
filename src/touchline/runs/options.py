"""How a run is carried out, as opposed to what it learns."""

import secrets
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field

from touchline.base.errors import InputError
from touchline.base.fields import Count, Integer, Positive, Settings
from touchline.settings.faults import validated

_LONGEST_NAME = 100

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: (names,) if isinstance(names, str) else names)
]


def _drawn_if_unset(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None or seed < 0 else seed


def _none_unless_positive(value: int | None) -> int | None:
    return value if value is not None and value > 0 else None


def _interval(value: int | None) -> int | None:
    """The Zoo's codes: -1 is the algorithm's default, and -2 is never."""
    return value if value == -1 else _none_unless_positive(value)


def _label(name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise ValueError(f"expected one line of 1 to {_LONGEST_NAME} printable characters")
    return name.strip()


class RunOptions(Settings):
    name: Annotated[str, AfterValidator(_label)] | None = None
    seed: Annotated[int, Field(lt=2**32), AfterValidator(_drawn_if_unset)] = Field(
        default=-1, validate_default=True
    )
    log_folder: Path = Path("logs")
    uuid: bool = False
    tensorboard_log: Path | None = None
    gym_packages: tuple[str, ...] = ()
    vec_env: Literal["auto", "dummy", "subproc"] = "auto"
    workers: Count | None = None
    device: str = "auto"
    num_threads: Annotated[Integer | None, AfterValidator(_none_unless_positive)] = None
    compile: Literal["auto", "on", "off"] = "auto"
    log_interval: Annotated[Integer | None, AfterValidator(_interval)] = -1
    verbose: Integer = 1
    progress: bool = False
    save_replay_buffer: bool = False
    trained_agent: Path | None = None
    trust: Names = ()
    save_freq: Annotated[Integer | None, AfterValidator(_none_unless_positive)] = None
    checkpoint_seconds: Positive = 120.0
    env_timeout: Annotated[Positive, Field(le=1e6)] | None = None
    restart_workers: Annotated[Integer, Field(ge=0)] = 0
    track: bool = False
    wandb_project_name: str = "touchline"
    wandb_entity: str | None = None
    wandb_group: str | None = None
    wandb_tags: Names = ()

    @classmethod
    def checked(cls, options: dict[str, Any]) -> Self:
        checked = validated(cls, options)
        if checked.guards_envs and checked.vec_env == "dummy":
            raise InputError(
                "env_timeout and restart_workers need workers, and vec_env 'dummy' has none."
            )
        return checked

    @property
    def guards_envs(self) -> bool:
        return bool(self.env_timeout or self.restart_workers)

    @property
    def shows_progress(self) -> bool:
        return self.verbose > 0 or self.progress
