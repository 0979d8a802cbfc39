"""The setting `teams`: who shares a policy, a reward and a score."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

import touchline
from touchline import InputError

PAY = {"hunter_0": 1.0, "hunter_1": 2.0, "hunter_2": 4.0, "scout_0": 8.0}
TEAMS = {"red": ["hunter"], "green": ["scout", "hunter_2"]}
QUICK = {"n_timesteps": 8, "n_envs": 2, "n_steps": 4, "n_epochs": 1, "eval_freq": 0, "verbose": 0}
QUICK |= {"num_threads": 1}


class Wages(ParallelEnv):
    """Pays each agent a wage of its own, for two steps."""

    def __init__(self):
        self.possible_agents = list(PAY)

    def observation_space(self, agent):
        return spaces.Box(0, 1, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents = list(PAY)
        self.steps = 0
        return dict.fromkeys(PAY, np.zeros(1, np.float32)), {agent: {} for agent in PAY}

    def step(self, actions):
        self.steps += 1
        ends = dict.fromkeys(PAY, self.steps == 2)
        seen = dict.fromkeys(PAY, np.ones(1, np.float32))
        return seen, dict(PAY), ends, dict.fromkeys(PAY, False), {agent: {} for agent in PAY}


class FirstRewards(touchline.callbacks.Callback):
    def __init__(self):
        self.seen = []

    def on_rollout(self, batch):
        self.seen.append(np.unique(np.asarray(batch.rewards)).tolist())


def train(algo="mappo", **settings):
    return touchline.train(algo, Wages, **QUICK | settings)


@pytest.mark.parametrize(
    ("settings", "groups", "rewards"),
    [
        (
            {"teams": TEAMS, "share_reward": "team"},
            {"red": 2, "hunter_2": 1, "scout": 1},
            [[1.5], [6], [6]],
        ),
        (
            {"teams": TEAMS, "share_reward": "team", "share_policy": "all"},
            {"hunter": 4},
            [[1.5, 6]],
        ),
        (
            {"teams": TEAMS, "share_reward": "role"},
            {"red": 2, "hunter_2": 1, "scout": 1},
            [[1.5], [4], [8]],
        ),
        ({"share_reward": "team"}, {"hunter": 3, "scout": 1}, [[pytest.approx(7 / 3)], [8]]),
    ],
)
def test_policies_and_rewards_follow_the_sides(settings, groups, rewards):
    callback = FirstRewards()
    policies = train(callbacks=[callback], **settings).model.policies
    assert {name: len(policy.group.agents) for name, policy in policies.items()} == groups
    assert callback.seen == rewards


def test_a_stored_model_keeps_its_sides_and_scores_each():
    run = train(teams="{red: [hunter], green: [scout, hunter_2]}", share_reward="team")
    (episode,) = touchline.evaluate(run.path, Wages, episodes=1).episodes
    assert episode.by_side == {"red": 3, "green": 12}
    assert episode.reward == 7.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"teams": {"red": ["hunter"]}}, "there is none for scout_0"),
        ({"teams": {"red": ["hunter"], "green": ["scuot"]}}, "no role or agent 'scuot'.*'scout'"),
        ({"teams": {"red": ["hunter", "hunter_7"], "green": "scout"}}, "agent 'hunter_7'"),
        ({"teams": {"red": ["hunter"], "green": ["hunter"]}}, "on both red and green"),
        ({"teams": {"red": ["hunter", "scout_0"], "green": ["scout"]}}, "green has no agents"),
        ({"teams": {"red": []}}, "needs a list of roles"),
        ({"teams": {"a/b": ["hunter"]}}, "cannot name a side"),
        ({"teams": ["hunter", "scout"]}, "expected sides"),
        ({"teams": TEAMS, "share_reward": True}, "sides red, green.*`team`"),
    ],
)
def test_sides_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        train(**settings)


def test_a_single_agent_has_no_sides():
    with pytest.raises(InputError, match="this env has one agent"):
        touchline.train("ppo", "CartPole-v1", teams={"red": ["agent"]}, **QUICK)
