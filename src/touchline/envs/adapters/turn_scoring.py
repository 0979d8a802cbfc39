"""The score of a turn-based game, which is kept beneath its wrappers as a team's is."""

from collections.abc import Iterable
from typing import Any

from pettingzoo import AECEnv
from pettingzoo.utils import BaseWrapper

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

    def step(self, action: Any) -> None:
        """Make a move, and count what it pays to each agent."""
        if action is None:
            self.env.step(None)
            return
        mover = self.env.agent_selection
        self.scorecard.length += 1  # first, so that an error can name its step
        self.env.step(action)
        rewards = {agent: reward_of(agent, reward) for agent, reward in self.env.rewards.items()}
        self.scorecard.enter([mover], rewards)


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
