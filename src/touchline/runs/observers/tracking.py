"""Weights & Biases as an observer. Whatever goes wrong with it, training goes on."""

import logging
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from touchline.models.model import Model
from touchline.models.playback import film
from touchline.runs.progress import Progress
from touchline.runs.spec import RunSpec

_STEPS = "global_step"  # our own axis, since W&B's cannot go back to a checkpoint
_STEPS_IN_A_VIDEO = 2000

logger = logging.getLogger("touchline")


def new_identity(spec: RunSpec) -> dict[str, str]:
    """Return the Zoo's name for a run, and an id by which a resumed run finds it again."""
    return {
        "id": secrets.token_hex(8),
        "name": f"{spec.recipe().name}__{spec.algo}__{spec.options.seed}__{int(time.time())}",
    }


class Tracker:
    """Sends a run's settings, its metrics and a last video to W&B.

    Attributes:
        failed: whether the run is to be reported as failed. It is until the run says otherwise.
    """

    def __init__(self, spec: RunSpec, folder: Path, identity: dict[str, str]) -> None:
        self.failed = True
        self._spec = spec
        self._folder = folder
        self._run: Any = None
        options = spec.options
        with self._guarded():
            import wandb

            self._run = wandb.init(
                id=identity["id"],
                name=identity["name"],
                resume="allow",
                reinit="create_new",
                dir=folder,
                project=options.wandb_project_name,
                entity=options.wandb_entity,
                group=options.wandb_group,
                tags=options.wandb_tags,
                settings=wandb.Settings(
                    console="off", silent=options.verbose <= 0, login_timeout=30
                ),
            )
            facts = {"algo": spec.algo, "env": spec.recipe().name, "seed": options.seed}
            self._run.config.update(facts | spec.settings.to_data(), allow_val_change=True)
            self._run.define_metric("*", step_metric=_STEPS)

    def update(self, progress: Progress) -> None:
        """Send this step's metrics, if it has any."""
        if progress.metrics and self._run is not None:
            with self._guarded():
                self._run.log({**progress.metrics, _STEPS: progress.steps})

    def add_video(self, model: Model) -> None:
        """Film one episode of the model and send it, or warn that this failed."""
        if self._run is None:
            return
        path = self._folder / "video.mp4"
        try:
            import wandb

            film(model, self._spec.recipe(), path, 1, _STEPS_IN_A_VIDEO, 0, None)
            self._run.log({"video": wandb.Video(str(path), format="mp4"), _STEPS: model.steps})
        except Exception as error:
            logger.warning("W&B gets no video: %s", error)

    def close(self) -> None:
        """Finish the tracked run."""
        if self._run is not None:
            with self._guarded():
                self._run.finish(exit_code=int(self.failed))

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Turn any error into one warning, after which nothing more is sent."""
        try:
            yield
        except Exception as error:
            self._run = None
            logger.warning("W&B failed, and the run goes on without it: %s", error)
