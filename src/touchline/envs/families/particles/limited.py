"""Batched particles under a run's own time limit."""

from typing import Any

import numpy as np

from touchline.base.global_generators import env_seed
from touchline.envs.adapters.snapshots import replay
from touchline.envs.families.particles.batch import ParticleSlice
from touchline.envs.format.infos import InfoRequest
from touchline.envs.format.step_format import Report


class LimitedParticleSlice(ParticleSlice):
    """Plays the episodes that single envs play under that limit, and loads their saved states.

    As in `TeamAdapter`, each episode has a seed of its own, which the env's generator draws.
    """

    _is_lost = False  # whether a saved state could not be restored

    def step(self, request: InfoRequest | None) -> Report:
        """Step every env, or only start new episodes if the saved ones were lost."""
        if not self._is_lost:
            return super().step(request)
        self._is_lost = False
        self.reset(None)
        report = Report()
        if request and request.steps:
            report.step_infos += [None] * len(self._rows)
        return report

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[bool]:
        """Restore a batch's states or single envs', and say whether each env came back exactly."""
        is_from_single_envs = "actions" in states[0]
        if not is_from_single_envs:
            return super().load_state_dict(states)
        for generator, state in zip(self._generators, states, strict=True):
            generator.bit_generator.state = state["generator"]
        self._is_lost = not self._replay(states)
        return [not self._is_lost] * len(states)

    def _replay(self, states: list[dict[str, Any]]) -> bool:
        """Play each episode again from its seed and its actions, and say whether that could be."""
        logs = [state["actions"] for state in states]
        if None in logs:
            return False
        if len({len(log) for log in logs}) > 1:  # a batch's episodes begin together
            return False
        self._start_from_seeds([state["seed"] for state in states])
        replays = []
        for row, log in zip(self._rows, logs, strict=True):
            targets = [group.actions[row] for group in self._arrays.values()]
            replays.append(replay(log, *targets))
        for _ in zip(*replays, strict=True):  # each turn writes one step's actions for every env
            super().step(None)
        return True

    def _start_episodes(self, seed: int | None) -> None:
        if seed is None:
            seeds = [int(generator.integers(2**31)) for generator in self._generators]
        else:
            seeds = [env_seed(seed, row) for row in self._rows]
            children = [np.random.SeedSequence(each).spawn(1)[0] for each in seeds]
            self._generators = [np.random.default_rng(child) for child in children]
        self._start_from_seeds(seeds)

    def _start_from_seeds(self, seeds: list[int]) -> None:
        self._start_from([np.random.default_rng(seed) for seed in seeds])
