"""The options of sweeps, searches and reports. Flags and the reference are made from them."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from touchline.base.errors import InputError
from touchline.base.fields import Count, Integer, NonNegative, Settings, one_message, option

AS_MANY_AS_FIT = -1
EMBEDDED = "local"  # the address of a Ray that Touchline starts itself
_COLUMN_INCHES = 3.25  # the width of a column in a paper that has two


def _count_of_jobs(count: int) -> int:
    if count < 1 and count != AS_MANY_AS_FIT:
        raise ValueError("expected 1 or more, or -1 for as many as fit")
    return count


def _ray_address(ray: object) -> object:
    if isinstance(ray, bool):
        return EMBEDDED if ray else None
    return ray


_ZeroOrMore = Annotated[Integer, Field(ge=0)]
_FileOrMapping = Annotated[Path | dict[str, Any], one_message("expected a file's path, or a dict")]


class Resources(Settings):
    """How many runs go on at once, where, and with what."""

    n_jobs: Annotated[Integer, AfterValidator(_count_of_jobs)] | None = option(
        None,
        "runs or trials at once; -1 for as many as fit, the default but in tuning without Ray, "
        "where it is 1",
    )
    ray: Annotated[str | None, BeforeValidator(_ray_address)] = option(
        None,
        "put runs, or with `ranks` those of one run, on Ray: an embedded one, or that cluster",
        metavar="ADDRESS",
        bare=EMBEDDED,
    )
    cpus_per_run: Count | None = option(
        None, "cores for each run; 1 unless given, but in tuning without Ray an equal share"
    )
    gpus_per_run: NonNegative = option(
        0.0, "on Ray, GPUs for each run; it may be a fraction", metavar="N"
    )


class TuningOptions(Resources):
    """How a search for better settings is carried out."""

    optimize_hyperparameters: bool = option(
        False, "the same as `touchline tune`", short="-optimize"
    )
    n_trials: Count = option(500, "trials that this command adds to the study")
    max_total_trials: Count | None = option(None, "instead, stop when the study has this many")
    n_seeds: Count = option(1, "runs in each trial, whose scores are averaged")
    search_space: _FileOrMapping | None = option(
        None, "your own search space: a YAML file, or in Python a dict", metavar="FILE"
    )
    sampler: Literal["tpe", "random", "auto"] = option(
        "tpe", "how values are drawn; `auto` is `tpe`"
    )
    pruner: Literal["median", "halving", "none"] = option(
        "median", "how poor trials are ended early"
    )
    n_startup_trials: _ZeroOrMore = option(10, "trials before TPE and the median pruner begin")
    n_evaluations: Count | None = option(
        None, "evaluations in each run; one in 100k steps and at least 4, unless given"
    )
    storage: Annotated[str, BeforeValidator(str)] | None = option(
        None, "a database or a .log file, in place of a file in the study's folder", metavar="URL"
    )
    study_name: str | None = option(
        None, "tells studies of one algorithm and env apart", metavar="NAME"
    )
    trial_id: _ZeroOrMore | None = option(None, "train with that trial's values")
    optimization_log_path: Path | None = option(
        None, "where the trials' runs go, in place of the study's folder", metavar="FOLDER"
    )
    no_optim_plots: bool = option(False, "write no report.html of the study")

    def require_unused(self, advice: str = "Add -optimize.") -> None:
        """Refuse any option that was given, unless it serves to find a trial's values."""
        given = list(self.model_dump(exclude_defaults=True))
        if self.trial_id is not None:
            given = [key for key in given if key not in ("trial_id", "storage", "study_name")]
        if given:
            flags = ", ".join(f"--{key.replace('_', '-')}" for key in given)
            if given == ["ray"]:
                advice += " To spread one run over Ray, add --ranks."
            raise InputError(f"{flags}: this is for tuning, and has no effect on one run. {advice}")


class ReportOptions(Settings):
    """Where a report goes, what it scores runs by, and how it looks."""

    output: Path = option(Path("report.html"), "the page to write", short="-o", metavar="FILE")
    title: str = option("Training report", "the page's heading")
    metric: Annotated[str, Field(min_length=1)] | None = option(
        None,
        "the score that ranks the runs, such as `success_rate`, a key of `log_info`, or "
        "`rollout/mean_reward`. Unset, it is the win rate or else the reward",
        metavar="NAME",
    )
    lower_is_better: bool = option(False, "the metric is a cost, so the lowest is the best")
    smoothing: Annotated[NonNegative, Field(le=1)] = option(
        0.0,
        "average each run's curves over a window of this share of their length, such as 0.1. "
        "Scores are never smoothed",
        metavar="SHARE",
    )
    lines: Literal["iqm", "mean"] = option(
        "iqm", "draw the interquartile mean in its 95% interval, or the mean and one deviation"
    )
    figures: Literal["png", "pdf", "svg"] = option("png", "the format of the figure files")
    single_figures: bool = option(False, "also write each plot as a file of its own, for a paper")
    figure_width: Annotated[NonNegative, Field(ge=2, le=20)] = option(
        _COLUMN_INCHES, "the width of those files", metavar="INCHES"
    )

    @field_validator("lower_is_better")
    @classmethod
    def _require_a_metric(cls, is_lower: bool, info: ValidationInfo) -> bool:
        if is_lower and info.data.get("metric") is None:
            raise ValueError("this needs a metric, which says what is to be low")
        return is_lower

    @field_validator("figure_width")
    @classmethod
    def _require_single_figures(cls, width: float, info: ValidationInfo) -> float:
        if width != _COLUMN_INCHES and not info.data.get("single_figures"):
            raise ValueError("this has no effect without single_figures")
        return width
