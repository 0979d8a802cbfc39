"""Gives a run its demonstrations, and has the loop of a run that learns from nothing else."""

import logging
from collections.abc import Iterator

from touchline.base.errors import InputError
from touchline.envs.format.step_format import SOLO, Layout
from touchline.interop.minari.reader import read_demonstrations
from touchline.parts.experience.demonstrations.dataset import Demonstrations
from touchline.parts.experience.replay.buffer import ReplayBuffer
from touchline.runs.assembly.precision import Bf16Loop
from touchline.runs.loop import Loop
from touchline.runs.progress import Progress
from touchline.runs.spec import RunSpec

logger = logging.getLogger("touchline")


class OfflineLoop(Loop):
    """Leaves the envs where they are. Each of its steps is a round of learning."""

    def __iter__(self) -> Iterator[Progress]:
        while not self.finished:
            self.model.steps += 1
            progress = Progress(self.model.steps, [])
            self._learn(progress)
            progress.is_last = progress.steps >= self.n_timesteps
            self.finished = progress.is_last
            yield progress


class Bf16OfflineLoop(Bf16Loop, OfflineLoop):
    """An `OfflineLoop` that has the CNNs in bf16 within each step."""


def read_for(spec: RunSpec, layout: Layout) -> Demonstrations:
    """Read the run's dataset, which must fit its env."""
    dataset = spec.settings.run.demonstrations
    assert dataset is not None
    if layout.is_team:
        raise InputError("A Minari dataset holds one agent's episodes, and this env has a team.")
    demonstrations = read_demonstrations(dataset, layout.groups[SOLO], spec.recipe())
    episodes = len(demonstrations.lengths)
    logger.info("%s has %s steps in %s episodes.", dataset, f"{len(demonstrations):,}", episodes)
    return demonstrations


def fill_replay(spec: RunSpec, loop: Loop) -> None:
    """Put the run's demonstrations into its replay, and count them in its normalisers."""
    demonstrations = read_for(spec, loop.pool.layout)
    for replay in loop.replays:
        if not isinstance(replay, ReplayBuffer):
            kind = type(replay).__name__
            raise InputError(f"Demonstrations fill a ReplayBuffer, and {spec.label} has a {kind}.")
        replay.add_demonstrations(demonstrations)
    demonstrations.add_to_normalisers(loop.feeds[SOLO])
    if spec.settings.run.training_wrappers:
        logger.warning("The demonstrations' rewards have not been through the training_wrapper.")
