"""A team's score: the mean of the raw returns of the agents that the wrapped env shows."""

from collections.abc import Callable, Iterable, Mapping
from math import fsum, isclose
from statistics import fmean
from typing import Any, Protocol

import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from touchline.envs.format.misfit import Misfit
from touchline.envs.format.sides import role_of
from touchline.envs.format.step_format import Episode, Needs


class Wraps(Protocol):
    """An entry of `env_wrapper`."""

    def around(self, env: Any) -> Any:
        """Return the env inside this wrapper."""


def team_episode(
    row: int,
    returns: Mapping[str, float],
    length: int,
    needs: Needs,
    successes: Mapping[str, bool] | None = None,
    adds_returns: bool = False,
) -> Episode:
    """Make a team's episode from each agent's return, and the `is_success` of those that gave one.

    Where policies are separate, every agent is a role of its own. With `adds_returns`, the score
    is the sum of the returns, and not their mean.
    """
    score = fsum(returns.values()) if adds_returns else fmean(returns.values())
    by_role = _means_by(role_of if needs.share_policy else str, returns)
    by_side = _means_by(needs.sides.of, returns)
    if by_side is None and len(needs.sides.teams) > 1:  # the other sides took no part
        by_side = {str(needs.sides.of(next(iter(returns)))): fmean(returns.values())}
    success = all(successes.values()) if successes else None
    wins = _wins_as_told(successes, returns, needs) if successes else _wins_by_return(by_side)
    return Episode(row, score, length, success, by_role, by_side=by_side, wins=wins)


def _wins_as_told(
    successes: Mapping[str, bool], agents: Iterable[str], needs: Needs
) -> dict[str, bool]:
    """A side wins if all of its agents that say anything say so."""
    told: dict[str, list[bool]] = {str(needs.sides.of(agent)): [] for agent in agents}
    for agent, success in successes.items():
        told.get(str(needs.sides.of(agent)), []).append(success)
    return {side: bool(said) and all(said) for side, said in told.items()}


def _wins_by_return(by_side: Mapping[str, float] | None) -> dict[str, bool] | None:
    """A side wins if its return is higher than every other's.

    Means of equal rewards over sides of different sizes may differ by rounding.
    """
    if by_side is None:
        return None
    best = max(by_side.values())
    leaders = [side for side, mean in by_side.items() if isclose(mean, best, abs_tol=1e-9)]
    if len(leaders) == len(by_side):
        return None
    return {side: leaders == [side] for side in by_side}


def _means_by(
    kind_of: Callable[[str], str | None], returns: Mapping[str, float]
) -> dict[str, float] | None:
    """Return the mean return of each kind of agent, or None if all are of one kind."""
    kinds: dict[str, list[float]] = {}
    for agent, agent_return in returns.items():
        kinds.setdefault(str(kind_of(agent)), []).append(agent_return)
    if len(kinds) == 1:
        return None
    return {kind: fmean(values) for kind, values in kinds.items()}


def reward_of(agent: Any, reward: Any) -> float:
    """Return an agent's reward as a float. It may come as an array that holds one number."""
    if type(reward) is float:
        return reward
    if isinstance(reward, int | np.floating):  # these are common, and an array is slow to make
        return float(reward)
    value = np.asarray(reward)
    if value.size != 1 or value.dtype.kind not in "biuf":
        raise Misfit(f"Agent '{agent}' was given the reward {reward!r}, which is not one number.")
    return float(value.item())


class TeamScorecard:
    """The running score of one episode.

    Rewards are entered beneath the wrappers. Whoever plays the env from above them calls
    `start_episode` and `show`, so that the agents which a wrapper hides are left out.

    Attributes:
        adds_returns: Whether an episode's score is the sum of the returns. An env declares that.
    """

    def __init__(self, adds_returns: bool = False) -> None:
        self.adds_returns = adds_returns
        self.start_episode(())

    def start_episode(self, possible_agents: Iterable[Any]) -> None:
        """Count from zero, given the agents that the wrapped env may show."""
        self.length = 0
        self._possible = set(map(str, possible_agents))
        self._paid: dict[str, float] = {}
        self._played: set[str] = set()  # those that acted beneath the wrappers
        self._shown: set[str] = set()  # those that acted above them

    def show(self, agents: Iterable[Any]) -> None:
        """Note the agents that the wrapped env asks to act."""
        self._shown.update(map(str, agents))

    def enter(self, acted: Iterable[Any], rewards: Mapping[Any, float]) -> None:
        """Note the agents that acted in a step, and add that step's rewards."""
        for name in map(str, acted):
            self._played.add(name)
            self._paid.setdefault(name, 0.0)
        for agent, reward in rewards.items():
            if reward:  # some envs list a 0 for agents that never appear
                name = str(agent)
                self._paid[name] = self._paid.get(name, 0.0) + reward

    @property
    def returns(self) -> dict[str, float]:
        """The return of each agent that has been shown, or has been paid without ever acting."""
        counted = self._shown | (self._possible - self._played)
        returns = {name: paid for name, paid in self._paid.items() if name in counted}
        for name in sorted(self._shown):
            returns.setdefault(name, 0.0)
        return returns

    @property
    def reward(self) -> float:
        """The score so far: the mean or the sum of `returns`, or 0 while there are none."""
        returns = self.returns
        if self.adds_returns:
            return fsum(returns.values())
        return fmean(returns.values()) if returns else 0.0

    def state_dict(self) -> dict[str, Any]:
        """Return the running score."""
        return {
            "returns": dict(self._paid),
            "length": self.length,
            "played": sorted(self._played),
            "shown": sorted(self._shown),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the running score. Checkpoints of 0.1.0 do not list the agents."""
        self._paid = dict(state["returns"])
        self.length = state["length"]
        self._played = set(state.get("played", ()))
        self._shown = set(state.get("shown", ()))


class _RewardCounter(BaseParallelWrapper):
    """Enters the rewards of the env inside it on a scorecard, except those of `skipped` agents."""

    is_stateless = True  # the innermost layer saves the scorecard

    def __init__(self, env: ParallelEnv, scorecard: TeamScorecard, skipped: set[str]) -> None:
        super().__init__(env)
        self.scorecard = scorecard
        self.skipped = skipped

    def step(self, actions: dict[Any, Any]) -> Any:
        acted = [agent for agent in actions if str(agent) not in self.skipped]
        observations, given, *rest = self.env.step(actions)
        rewards = {agent: reward_of(agent, reward) for agent, reward in given.items()}
        own = {agent: reward for agent, reward in rewards.items() if str(agent) not in self.skipped}
        self.scorecard.enter(acted, own)
        return observations, rewards, *rest


class TeamScored(_RewardCounter):
    """Keeps a scorecard of the env inside it."""

    def __init__(self, env: ParallelEnv) -> None:
        adds_returns = getattr(env.unwrapped, "adds_returns", False) is True
        super().__init__(env, TeamScorecard(adds_returns), set())

    def step(self, actions: dict[Any, Any]) -> Any:
        """Step the env and count its rewards, which are passed on as floats."""
        self.scorecard.length += 1  # first, so that an error can name its step
        return super().step(actions)

    def state_dict(self) -> dict[str, Any]:
        """Return the running score."""
        return self.scorecard.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the running score."""
        self.scorecard.load_state_dict(state)


def scored_and_wrapped(env: ParallelEnv, wrappers: Iterable[Wraps]) -> ParallelEnv:
    """Return the env inside its wrappers, with a `scorecard` attribute.

    Each agent is scored where its name first appears: on the env itself, or just above the wrapper
    that renames or adds it. No wrapper further out can then reshape its score.
    """
    if not hasattr(env, "metadata"):
        env.metadata = {}  # PettingZoo reads it in order to say that there is no state()
    env = TeamScored(env)
    scorecard = env.scorecard
    counters: list[_RewardCounter] = [env]
    for wrapper in wrappers:
        names_before = _agent_names(env)
        env = wrapper.around(env)
        new_names = _agent_names(env) - names_before
        if new_names:
            for counter in counters:  # a name that was hidden further in is another agent's here
                counter.skipped |= new_names
            env = _RewardCounter(env, scorecard, names_before)
            counters.append(env)
    # PettingZoo's conversions, which SuperSuit uses, pass on no attribute.
    env.scorecard = scorecard
    return env


def _agent_names(env: ParallelEnv) -> set[str]:
    return set(map(str, getattr(env, "possible_agents", ())))
