"""A team's values and probabilities, against what its networks see in training."""

from functools import partial

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_teams import Hidden, Relay

import touchline
from touchline import InputError
from touchline.envs.pool.array_pool import ArrayPool
from touchline.parts.experience.feed import Feed
from touchline.parts.experience.normalisers import RunningMoments

ONE = np.ones(1, np.float32)


class Interleaved(Relay):
    """The order of its agents is not that of their groups, and blue is away for three steps."""

    possible_agents = ("red_0", "blue_1", "red_2")
    spans = {"blue_1": (4, 5), "red_2": (1, 2)}  # noqa: RUF012


class Watched(Interleaved):
    """Its own state has the size of all observations together, and other numbers."""

    state_space = spaces.Box(-np.inf, np.inf, (6,))

    def state(self):
        return np.cos(np.arange(6, dtype=np.float32) * self.steps)


def values_in_training(model, make_env, steps):
    """Yields each step's values by agent, as a rollout would store them."""
    needs = next(iter(model.policies.values())).settings.needs(masks=False, learning=True)
    with ArrayPool(make_env, 1, 0, needs=needs) as pool:
        feeds = [Feed(pool.arrays, *entry, learning=True) for entry in model.policies.items()]
        for _ in range(steps):
            values = {}
            for feed in feeds:
                policy, agents = feed.policy, feed.policy.group.agents
                with torch.no_grad():
                    prediction = policy.network(feed.view)
                returns = policy.value_scale.to_returns(prediction.values.numpy())
                values |= zip(agents, np.broadcast_to(returns, len(agents)), strict=True)
                feed.submit(np.zeros(len(agents), int), prediction.memory)
            yield values
            pool.step()
            for feed in feeds:
                feed.advance()


@pytest.mark.parametrize(
    ("algo", "kind", "share_reward"),
    [
        ("rmappo", Interleaved, "all"),
        ("rmappo", Interleaved, False),
        ("rmappo", Watched, "all"),
        ("mappo", Watched, False),
        ("ippo", Interleaved, False),
    ],
)
def test_values_are_those_of_training(train, monkeypatch, algo, kind, share_reward):
    settings = {"frame_stack": 2, "normalize": {"norm_reward": False}, "n_timesteps": 64}
    run = train(partial(kind), algo, share_reward=share_reward, learning_rate=0.01, **settings)
    model = touchline.load(run.path)
    monkeypatch.setattr(RunningMoments, "update", lambda self, rows: None)
    env = kind()
    env.agents, state = [], None
    for expected in values_in_training(run.model, run.model.recipe().factory(), steps=10):
        given = {"episode_start": not env.agents}
        if not env.agents:
            observations = env.reset(seed=0)[0]
        if kind is Watched:
            given["global_state"] = env.state()
        seen = {agent: observations[agent] for agent in env.agents}
        values = model.value(seen, state, **given)
        assert values == {agent: pytest.approx(expected[agent], abs=1e-4) for agent in seen}
        actions, state = model.predict(seen, state, **given)
        observations = env.step(actions)[0]


def test_a_critic_that_reads_the_envs_state_asks_for_it_at_every_step(train):
    model = train(Hidden, "rmappo").model
    seen = dict.fromkeys(model.agents, ONE)
    with pytest.raises(InputError, match=r"global_state=env\.state"):
        model.value(seen)
    with pytest.raises(InputError, match=r"global state's 'observation' shaped \(1,\)"):
        model.value(seen, global_state=np.ones(2))
    state = model.predict(seen)[1]
    state = model.predict(seen, state, global_state=ONE)[1]
    with pytest.raises(InputError, match=r"to predict\(\) too"):
        model.value(seen, state, global_state=ONE)
    afresh = model.value(seen, state, global_state=ONE, episode_start=True)
    assert afresh == model.value(seen, global_state=ONE)
    assert model.action_probabilities(seen, state)["agent_1"].sum() == pytest.approx(1)


def test_the_particles_state_is_joined_from_their_observations(train):
    model = touchline.load(train("mpe/simple_speaker_listener", "mappo").path)
    env = model.make_env()
    observations = env.reset(seed=0)[0]
    assert model.value(observations) == model.value(observations, global_state=env.state())


def test_a_batch_answers_for_each_env_and_gives_nan_for_the_absent(train):
    model = train(Relay, "mappo").model
    seen = dict(zip(model.agents, np.random.default_rng(0).normal(size=(3, 2, 2)), strict=True))
    actions = {"agent_0": [0, 1], "agent_1": [1, -7], "agent_2": [1, 0]}
    alive = {"agent_1": [True, False]}
    values = model.value(seen, alive=alive)
    log_probs = model.log_prob(seen, actions, alive=alive)
    assert np.isnan([values["agent_1"][1], log_probs["agent_1"][1]]).all()

    second = {agent: seen[agent][1] for agent in ("agent_0", "agent_2")}
    assert values["agent_2"][1] == pytest.approx(model.value(second)["agent_2"], abs=1e-4)
    probability = model.action_probabilities(second)["agent_2"][0]
    assert np.exp(log_probs["agent_2"][1]) == pytest.approx(probability, abs=1e-6)
    with pytest.raises(InputError, match="an action for each agent"):
        model.log_prob(second, {"agent_0": 1})
