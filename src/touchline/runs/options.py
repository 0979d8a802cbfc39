"""How a run is carried out, as opposed to what it learns.

Each field is a flag of the commands that start runs, and an argument of `touchline.train`.
"""

import secrets
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field

from touchline.base.errors import InputError
from touchline.base.fields import Count, Integer, Names, Positive, Settings, option
from touchline.settings.faults import validated

_LONGEST_NAME = 100
_MOST_RANKS = 4096


def _draw_if_negative(seed: int) -> int:
    return secrets.randbits(32) if seed < 0 else seed


def _none_unless_positive(value: int | None) -> int | None:
    return value if value is not None and value > 0 else None


def _read_interval(value: int | None) -> int | None:
    """Read the Zoo's codes: -1 is the algorithm's default, and -2 is never."""
    return value if value == -1 else _none_unless_positive(value)


def _read_label(name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
        raise ValueError(f"expected one line of 1 to {_LONGEST_NAME} printable characters")
    return name.strip()


_Seed = Annotated[int, Field(lt=2**32, validate_default=True), AfterValidator(_draw_if_negative)]
_CountOrUnset = Annotated[Integer | None, AfterValidator(_none_unless_positive)]


class SettingsSource(Settings):
    """Where a run's settings come from. The run keeps the settings, and not these."""

    preset: str | None = option(
        None,
        "built-in settings: `default`; `fast`; `gpu` for Atari; `paper` for MAPPO; or `none`",
    )
    conf_file: Path | None = option(
        None, "your own settings, in the Zoo's format", short="-conf", metavar="FILE"
    )
    hyperparams: dict[Any, Any] | None = option(
        None, "settings that replace those of the preset or file, each one whole", short="-params"
    )


class StartOptions(Settings):
    """What a run starts from."""

    seed: _Seed = option(-1, "the run's seed; -1 draws one, which is recorded")
    gym_packages: tuple[str, ...] = option(
        (), "modules to import, which register envs", metavar="MODULE"
    )
    trained_agent: Path | None = option(
        None,
        "start from the weights and normalisation of a run, a model file or an SB3 zip",
        short="-i",
        metavar="MODEL",
    )
    trust: Names = option((), "your modules that a stored file may import", metavar="MODULE")


class MachineOptions(Settings):
    """How a run uses the machine."""

    vec_env: Literal["auto", "dummy", "subproc", "native"] = option(
        "auto",
        "envs in this process (`dummy`), in workers (`subproc`), or as one batch from the id's "
        "vector entry point (`native`)",
    )
    workers: Count | None = option(
        None, "worker processes, each with a share of the envs. Unset, at most one a core"
    )
    device: str = option("auto", "`cpu`, `cuda` or `cuda:N`; `auto` takes a GPU if there is one")
    num_threads: _CountOrUnset = option(None, "torch's threads. Unset, the network's size decides")
    compile: Literal["auto", "on", "off"] = option(
        "auto", "compile the update, or on a GPU use CUDA graphs; `auto` compiles where it pays"
    )
    ranks: Annotated[Count, Field(le=_MOST_RANKS)] | None = option(
        None, "spread the run over this many processes; sizes and steps stay totals"
    )
    exchange: Literal["auto", "gradients", "rollouts"] = option(
        "auto", "what ranks exchange; `auto` takes rollouts where the network is small"
    )


class OutputOptions(Settings):
    """What a run writes and shows."""

    name: Annotated[str, AfterValidator(_read_label)] | None = option(
        None, "a label that keeps runs apart, and names them in the report"
    )
    log_folder: Path = option(Path("logs"), "where runs go", short="-f", metavar="FOLDER")
    uuid: bool = option(False, "end the run folder's name with a UUID", short="-uuid")
    tensorboard_log: Path | None = option(
        None, "put TensorBoard's events here, not in the run folder", short="-tb", metavar="FOLDER"
    )
    save_replay_buffer: bool = option(False, "write the replay buffer beside the final model")
    log_interval: Annotated[Integer | None, AfterValidator(_read_interval)] = option(
        -1, "updates, or with replay episodes, between logs; -1 is the algorithm's own, -2 never"
    )
    verbose: Integer = option(1, "0 prints only warnings and errors")
    progress: bool = option(False, "draw the progress bar even off a terminal", short="-P")
    track: bool = option(False, "also log to Weights & Biases")
    wandb_project_name: str = option("touchline", "the project there", metavar="NAME")
    wandb_entity: str | None = option(None, "the team or user there", metavar="NAME")
    wandb_group: str | None = option(None, "a group of runs there", metavar="NAME")
    wandb_tags: Names = option((), "the run's tags there", short="-tags", metavar="TAG")

    @property
    def shows_progress(self) -> bool:
        """Whether the run shows a progress bar, or lines in its place."""
        return self.verbose > 0 or self.progress


class Safeguards(Settings):
    """How a run survives faults. A resumed run may change these."""

    save_freq: _CountOrUnset = option(None, "keep a checkpoint every so many steps")
    checkpoint_seconds: Positive = option(
        120.0, "the time between rolling checkpoints", metavar="SECONDS"
    )
    env_timeout: Annotated[Positive, Field(le=1e6)] | None = option(
        None, "after this long a silent worker counts as hung. Unset, 600", metavar="SECONDS"
    )
    rank_timeout: Annotated[Positive, Field(le=1e6)] | None = option(
        None, "after this long a silent rank counts as lost. Unset, 600", metavar="SECONDS"
    )
    restart_workers: Annotated[Integer, Field(ge=0)] = option(
        0, "replace failed workers, up to this many times"
    )

    @property
    def guards_envs(self) -> bool:
        """Whether envs are timed out or restarted, for which they must be in workers."""
        return bool(self.env_timeout or self.restart_workers)


class RunOptions(Safeguards, OutputOptions, MachineOptions, StartOptions):
    """All the options of one run."""

    @classmethod
    def checked(cls, given: dict[str, Any]) -> Self:
        """Validate the options, or raise an InputError that names each fault."""
        options = validated(cls, given)
        if options.guards_envs and options.vec_env == "dummy":
            raise InputError(
                "env_timeout and restart_workers need workers, and vec_env 'dummy' has none."
            )
        return options
