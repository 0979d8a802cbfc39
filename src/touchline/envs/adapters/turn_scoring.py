"""The score of a turn-based game, which is kept beneath its wrappers as a team's is."""

from collections.abc import Iterable
from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils import (
    AssertOutOfBoundsWrapper,
    BaseWrapper,
    OrderEnforcingWrapper,
    TerminateIllegalWrapper,
)

from touchline.base.errors import InputError
from touchline.envs.adapters.team_scoring import TeamScorecard, Wraps, reward_of


def is_done(env: AECEnv, agent: Any) -> bool:
    """Say whether an agent's game is over. It is still listed until it has passed with None."""
    return bool(env.terminations[agent] or env.truncations[agent])


class TurnsScored(BaseWrapper):
    """Keeps a scorecard of the game inside it. Its length counts every player's moves."""

    def __init__(self, env: AECEnv) -> None:
        super().__init__(env)
        self.scorecard = TeamScorecard()
        self._table = table_of(env)

    def step(self, action: Any) -> None:
        """Make a move, and count what it pays to each agent."""
        if action is None:
            self.env.step(None)
            return
        mover = self._table.agent_selection
        self.scorecard.length += 1  # first, so that an error can name its step
        self.env.step(action)
        rewards = {agent: reward_of(agent, paid) for agent, paid in self._table.rewards.items()}
        self.scorecard.enter([mover], rewards)


def table_of(env: AECEnv) -> AECEnv:
    """Return the layer from which to read a game's agents, rewards, flags and infos.

    That lies beneath the wrappers which are known to pass those on. Reading through them would
    take longer than a board game's move.
    """
    passing = (
        TurnsScored,
        OrderEnforcingWrapper,
        AssertOutOfBoundsWrapper,
        TerminateIllegalWrapper,
    )
    while type(env) in passing:
        env = env.env
    return env


def scored_game(env: AECEnv, wrappers: Iterable[Wraps]) -> AECEnv:
    """Return the game inside its wrappers, with a `scorecard` attribute."""
    if not hasattr(env, "metadata"):
        env.metadata = {}  # PettingZoo reads it in order to say that there is no state()
    agents = set(getattr(env, "possible_agents", ()))
    env = TurnsScored(env)
    scorecard = env.scorecard
    for wrapper in wrappers:
        env = wrapper.around(env)
    if new_names := set(getattr(env, "possible_agents", ())) - agents:
        raise InputError(
            f"A wrapper brings the agents {sorted(map(str, new_names))} to a turn-based game, "
            "which cannot then be scored. Apply it in the function that makes the env."
        )
    env.scorecard = scorecard  # PettingZoo's conversions pass on no attribute
    return env
