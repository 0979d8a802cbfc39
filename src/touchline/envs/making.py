"""Makes one env, with its wrappers and a scorecard. This runs wherever the env is to live."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
from pettingzoo import AECEnv, ParallelEnv

from touchline.base.references import import_package
from touchline.envs.adapters.faults import not_an_env
from touchline.envs.adapters.listed_team import TupleTeam, has_tuples_by_agent
from touchline.envs.adapters.scoring import is_atari, keep_score
from touchline.envs.adapters.team_scoring import scored_and_wrapped
from touchline.envs.adapters.turn_scoring import scored_game
from touchline.envs.wrappers.applying import Wrapper


def make_env(
    make_bare: Callable[[], Any],
    wrappers: list[Wrapper],
    packages: tuple[str, ...],
    for_teams: bool = False,
) -> gym.Env | ParallelEnv | AECEnv:
    """Import the packages, call `make_bare`, and put the wrappers round its env.

    The scorecard goes beneath the wrappers, so that scores are raw. With `for_teams`, a
    Gymnasium env whose spaces are Tuples has an agent for each entry.
    """
    for package in packages:
        import_package(package)
    env = make_bare()
    if isinstance(env, AECEnv):
        return scored_game(env, wrappers)
    if not isinstance(env, ParallelEnv) and isinstance(getattr(env, "action_space", None), list):
        from touchline.envs.families.onpolicy.env import OnPolicyEnv

        env = OnPolicyEnv(env)
    if isinstance(env, gym.Env) and has_tuples_by_agent(env):
        env = _as_team(env, for_teams)
    if isinstance(env, ParallelEnv):
        return scored_and_wrapped(env, wrappers)
    if not isinstance(env, gym.Env):
        raise not_an_env(env)
    # AtariWrapper must sit right on the emulator, and keeps the score itself.
    if not is_atari(env):
        env = keep_score(env)
    for wrapper in wrappers:
        env = wrapper.around(env)
    return keep_score(env)


def _as_team(env: gym.Env, for_teams: bool) -> gym.Env | ParallelEnv:
    """Read Tuples as a team if the algorithm is for teams, or the env is known to be one."""
    from touchline.envs.families.gridworlds.teams import gridworld_team  # it imports OpenCV

    known = gridworld_team(env)
    if known is not None:
        return known
    return TupleTeam(env) if for_teams else env
