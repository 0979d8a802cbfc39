"""How many runs share the machines, and how a search is carried out."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from touchline.base.errors import InputError
from touchline.base.fields import Count, Integer, NonNegative, Settings

AS_MANY_AS_FIT = -1
EMBEDDED = "local"


def _jobs(count: int) -> int:
    if count < 1 and count != AS_MANY_AS_FIT:
        raise ValueError("expected 1 or more, or -1 for as many as fit")
    return count


def _address(ray: object) -> object:
    return {True: EMBEDDED, False: None}[ray] if isinstance(ray, bool) else ray


class Resources(Settings):
    n_jobs: Annotated[Integer, AfterValidator(_jobs)] | None = None
    ray: Annotated[str | None, BeforeValidator(_address)] = None
    cpus_per_run: Count | None = None
    gpus_per_run: NonNegative = 0.0


class TuningOptions(Resources):
    optimize_hyperparameters: bool = False
    n_trials: Count = 500
    max_total_trials: Count | None = None
    n_seeds: Count = 1
    search_space: Path | None = None
    sampler: Literal["tpe", "random", "auto"] = "tpe"
    pruner: Literal["median", "halving", "none"] = "median"
    n_startup_trials: Annotated[Integer, Field(ge=0)] = 10
    n_evaluations: Count | None = None
    storage: Annotated[str, BeforeValidator(str)] | None = None
    study_name: str | None = None
    trial_id: Annotated[Integer, Field(ge=0)] | None = None
    optimization_log_path: Path | None = None
    no_optim_plots: bool = False

    def require_unused(self) -> None:
        """For a single run."""
        finding_a_trial = (
            {"trial_id", "storage", "study_name"} if self.trial_id is not None else set()
        )
        if idle := [
            key for key in self.model_dump(exclude_defaults=True) if key not in finding_a_trial
        ]:
            named = ", ".join(f"--{key.replace('_', '-')}" for key in idle)
            raise InputError(
                f"{named}: this is for tuning, and has no effect on one run. Add -optimize."
            )
