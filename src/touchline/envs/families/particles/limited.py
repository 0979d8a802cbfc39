"""Batched particles under a run's own time limit."""

from typing import Any

import numpy as np

from touchline.base.global_generators import env_seed
from touchline.envs.adapters.snapshots import replay
from touchline.envs.families.particles.batch import ParticleSlice
from touchline.envs.format.infos import InfoRequest
from touchline.envs.format.step_format import Report


class LimitedParticleSlice(ParticleSlice):
    """Plays the episodes that single envs under that limit play, and takes up their saved states.

    So each episode has a seed of its own, as in `TeamAdapter`, drawn from `_generators`.
    """

    _is_lost = False

    def step(self, request: InfoRequest | None) -> Report:
        if not self._is_lost:
            return super().step(request)
        self._is_lost = False
        self.reset(None)
        return Report(step_infos=[None] * len(self._rows) if request and request.steps else [])

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[bool]:
        own = states
        if "actions" not in own[0]:
            return super().load_state_dict(states)
        for generator, state in zip(self._generators, own, strict=True):
            generator.bit_generator.state = state["generator"]
        self._is_lost = not self._replay(own)
        return [not self._is_lost] * len(own)

    def _replay(self, states: list[dict[str, Any]]) -> bool:
        """Returns to single envs' states: each episode's seed, and its actions so far."""
        logs = [state["actions"] for state in states]
        if None in logs or len(set(map(len, logs))) > 1:  # a batch's episodes begin together
            return False
        self._begin([state["seed"] for state in states])
        replays = [
            replay(log, *(group.actions[row] for group in self._arrays.values()))
            for row, log in zip(self._rows, logs, strict=True)
        ]
        for _ in zip(*replays, strict=True):
            super().step(None)
        return True

    def _start(self, seed: int | None) -> None:
        if seed is None:
            self._begin([int(generator.integers(2**31)) for generator in self._generators])
            return
        seeds = [env_seed(seed, row) for row in self._rows]
        self._generators = [
            np.random.default_rng(np.random.SeedSequence(s).spawn(1)[0]) for s in seeds
        ]
        self._begin(seeds)

    def _begin(self, seeds: list[int]) -> None:
        for env, seed in enumerate(seeds):
            self._task.reset(env, np.random.default_rng(seed))
        self._steps, self._returns = 0, np.zeros(self._task.positions.shape[:2])
