"""Mends the end of an episode under SuperSuit's `black_death_v3`.

In SuperSuit 3.11 that wrapper ends an episode only by stepping its env once more after the end, and
then calls it terminated, even at a time limit.
"""

from typing import Any

from pettingzoo.utils import BaseParallelWrapper


def is_black_death(env: Any) -> bool:
    """Say whether the outermost layer of an env is that wrapper."""
    return type(env).__module__ == "supersuit.multiagent_wrappers.black_death"


class _Truncations(BaseParallelWrapper):
    """Sits beneath that wrapper, and notes whether the latest step cut any agent short."""

    was_cut = False

    def step(self, actions: dict[Any, Any]) -> Any:
        result = self.env.step(actions)
        _, _, terminations, truncations, _ = result
        self.was_cut = any(
            cut and not terminations.get(agent) for agent, cut in truncations.items()
        )
        return result


class EndingOnTime(BaseParallelWrapper):
    """Goes round that wrapper, and ends the episode in the same step as the env beneath it."""

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self._beneath = env.env = _Truncations(env.env)

    def step(self, actions: dict[Any, Any]) -> Any:
        """Step the env. At the end, all agents are terminated or truncated as the last were."""
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        if not self._beneath.agents:
            terminations = dict.fromkeys(terminations, not self._beneath.was_cut)
            truncations = dict.fromkeys(truncations, self._beneath.was_cut)
            self.env.agents = []
        return observations, rewards, terminations, truncations, infos
