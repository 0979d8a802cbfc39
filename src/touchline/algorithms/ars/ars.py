"""Augmented random search (Mania et al., 2018), as sb3-contrib has it."""

import logging

import numpy as np

from touchline.algorithms import Learner, Plan
from touchline.algorithms.ars import settings as ars_settings
from touchline.algorithms.ars.network import ARSNetwork
from touchline.algorithms.ars.population import Population
from touchline.parts.experience import Feed, Outcome

logger = logging.getLogger("touchline")


class ARS(Learner[ARSNetwork], record=ars_settings.ARS):
    """Tries random changes of the weights, each both ways, and steps along those that paid best.

    The candidates play side by side, one in each env. A subclass most often overrides `shares`.
    """

    pure = True
    Network = ARSNetwork
    settings: ars_settings.ARSSettings

    def __init__(self, settings: ars_settings.ARSSettings, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        if plan.n_envs > settings.episodes_in_round:
            logger.warning(
                "A round has %s episodes, so the steps of the other %s envs are wasted. "
                "Lower n_envs, or raise n_delta.",
                settings.episodes_in_round,
                plan.n_envs - settings.episodes_in_round,
            )
        self.population = Population(settings, plan.n_envs, len(self.network.vector()))
        self._forward = self.acting(self.network.forward_each)
        self._ended = np.ones(plan.n_envs, bool)
        self._begin_round(0.0)

    def act(self) -> None:
        outputs = self._forward.on(self.feed, self.population.playing)
        self.feed.submit(self.network.to_env(outputs))

    def record(self, outcome: Outcome) -> None:
        # Under norm_reward, candidates that play at different times would be paid in other units.
        rewards = outcome.rewards if self.feed.scaler is None else self.feed.raw_rewards
        if self.settings.alive_bonus_offset:
            rewards = rewards + self.settings.alive_bonus_offset
        self._ended = outcome.terminated | outcome.truncated
        self.population.record(rewards, self._ended)

    @property
    def ready(self) -> bool:
        return self.population.is_scored

    def learn(self, progress: float) -> dict[str, float]:
        coefficients = self._coefficients
        returns = self.population.returns
        shares, metrics = self.shares(returns, coefficients["learning_rate"])
        metrics["candidate_return"] = returns.mean() / self.settings.n_eval_episodes
        # Unlike `@`, this never goes to a BLAS, whose threads could change the rounding.
        step = np.einsum("d,dw->w", shares.astype(np.float32), self.population.directions)
        self.network.load_vector(self.network.vector() + step)
        if not self._ended.all():
            self.feed.request_reset()  # the envs that had no candidate are in mid-episode
        self._begin_round(progress)
        return metrics | coefficients

    def shares(self, returns: np.ndarray, rate: float) -> tuple[np.ndarray, dict[str, float]]:
        """Return how far to step along each direction, [direction], and metrics.

        `returns` is [2, direction]: the candidates' along each, and then against it.
        """
        best = np.argsort(-returns.max(0), kind="stable")[: self.settings.n_top]
        along, against = returns[:, best]
        deviation = returns[:, best].std(ddof=1)
        step_size = rate / (len(best) * deviation + 1e-6)
        shares = np.zeros(returns.shape[1])
        shares[best] = step_size * (along - against)
        return shares, {"step_size": step_size, "rollout/return_std": deviation}

    def _begin_round(self, progress: float) -> None:
        """Draw the candidates. As in sb3-contrib, schedules are read as a round begins."""
        self._coefficients = self.coefficients(progress)
        directions = self.generator.standard_normal(self.population.directions.shape, np.float32)
        self.population.begin(self.network.vector(), directions, self._coefficients["delta_std"])
