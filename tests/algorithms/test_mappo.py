"""PPO for teams, on tasks whose answers are known."""

import copy
from functools import partial
from itertools import islice

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo.classic.rps import rps
from pettingzoo.utils import BaseParallelWrapper
from toy_envs import Counter
from toy_teams import Forbidden, Hidden, Recall, Relay, Rivals, Secret, Toy, Twins, Unequal

import touchline
from touchline import InputError, RunError
from touchline.algorithms.ppo.ppo import value_errors
from touchline.parts.networks.view import View

QUICK = {"n_envs": 8, "n_steps": 16, "n_epochs": 5, "learning_rate": "lin_5e-3", "compile": "off"}
FINAL = {"eval_freq": 10**6, "eval_episodes": 40}
SLOW = pytest.mark.slow


def collect(loop, steps, group="agent"):
    """The data that the next update would learn from."""
    ppo, feed = loop.algorithm.learners[group], loop.feeds[group]
    for _ in range(steps):
        ppo.act()
        loop.pool.step()
        ppo.record(feed.advance())
    standardise = ppo.settings.normalize_advantage == "rollout"
    return ppo.collector.take(ppo.chunk_length, standardise, ppo.policy.value_scale)[0]


def values_of(model, observations, state=None):
    """At an episode's start, in units of reward."""
    policy = model.policies["agent"]
    seen = policy.pipeline({"observation": np.array(observations, np.float32)})
    shared = (
        policy.state_pipeline({"observation": np.array([state], np.float32)})
        if policy.state_pipeline
        else {}
    )
    values = policy.network.value(View(seen, state=shared, memory=policy.network.blank_memory(1)))[
        0
    ]
    return policy.value_scale.to_returns(values.detach().numpy())


@pytest.mark.parametrize("share_reward", [False, True])
@pytest.mark.parametrize(
    "algo", ["mappo", pytest.param("rmappo", marks=SLOW), pytest.param("ippo", marks=SLOW)]
)
@pytest.mark.slow
def test_one_state_with_a_time_limit_is_worth_ten(train, algo, share_reward):
    """A GRU is given more room, as it never learns a value for its memory at the time limit."""
    env = partial(Toy, length=5, truncates=True)
    run = train(
        env, algo, **QUICK, n_timesteps=6000, gamma=0.9, gae_lambda=1, share_reward=share_reward
    )
    np.testing.assert_allclose(
        values_of(run.model, [[1], [1]], [1, 1]), 10, atol=0.3 if algo != "rmappo" else 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("share_reward", [False, True])
def test_a_central_critic_values_what_a_local_one_cannot(train, share_reward):
    options = QUICK | {"n_timesteps": 4000, "share_reward": share_reward}
    central, local = (train(Secret, algo, **options).model for algo in ("mappo", "ippo"))
    for bits in ((0, 0), (0, 1), (1, 0), (1, 1)):
        observations = [[bit] for bit in bits]
        np.testing.assert_allclose(
            values_of(central, observations, bits), bits[0] != bits[1], atol=0.05
        )
        np.testing.assert_allclose(values_of(local, observations), 0.5, atol=0.15)
    assert len(values_of(central, observations, bits)) == (1 if share_reward else 2)


def test_the_critic_sees_the_envs_own_state(train):
    model = train(Hidden, "mappo", **QUICK, n_timesteps=3000).model
    for bit in (0, 1):
        np.testing.assert_allclose(values_of(model, [[1], [1]], [bit]), bit, atol=0.05)


PLAIN_RETURNS = {
    "gamma": 1,
    "gae_lambda": 1,
    "normalize_values": False,
    "normalize_advantage": False,
    "n_steps": 10,
}


@pytest.mark.parametrize("algo", ["mappo", "ippo"])
def test_an_agents_last_step_counts_and_its_absent_steps_do_not(set_up, algo):
    data = collect(set_up(algo, Relay, **PLAIN_RETURNS), 10)
    present = np.array([[1, 1, 0], [1, 1, 0], [1, 0, 0], [1, 0, 1], [1, 0, 1]] * 2)
    expected = np.array([[15, 23, 0], [14, 12, 0], [12, 0, 0], [9, 0, 49], [5, 0, 25]] * 2)
    np.testing.assert_array_equal(data["present"], present)
    np.testing.assert_array_equal(data["valued"], present)
    np.testing.assert_allclose(data["returns"].numpy() * present, expected, atol=1e-4)


@pytest.mark.parametrize("algo", ["mappo", "ippo"])
def test_a_teams_return_runs_on_past_a_death(set_up, algo):
    data = collect(set_up(algo, Relay, share_reward=True, **PLAIN_RETURNS), 10)
    expected = np.array([87, 75, 61, 58, 30] * 2)[:, None] / 3
    np.testing.assert_allclose(
        data["returns"], np.broadcast_to(expected, data["returns"].shape), atol=1e-4
    )
    np.testing.assert_allclose(
        data["advantages"], (expected - data["values"].numpy()) * np.ones(3), atol=1e-4
    )


def test_absent_agents_reach_no_statistic(set_up):
    loop = set_up(
        "mappo",
        Relay,
        **PLAIN_RETURNS | {"normalize": {"norm_reward": False}, "normalize_values": True},
    )
    loop.algorithm.learners["agent"].settings = loop.algorithm.learners[
        "agent"
    ].settings.model_copy(update={"normalize_advantage": "rollout"})
    data, policy = collect(loop, 10), loop.model.policies["agent"]
    assert policy.pipeline.lanes[0].moments.count.item() == pytest.approx(2 * 9 + 2, abs=1e-3)
    assert policy.value_scale.mean.item() == pytest.approx(
        np.mean([15, 14, 12, 9, 5, 23, 12, 49, 25]), abs=1e-2
    )
    counted = data["advantages"][data["present"].bool()]
    assert (counted.mean().item(), counted.std().item()) == pytest.approx((0, 1), abs=1e-5)


@pytest.mark.parametrize("share_reward", [False, True])
def test_chunks_replay_exactly_what_the_network_did_when_acting(set_up, share_reward):
    settings = {"n_envs": 3, "n_steps": 13, "chunk_length": 4, "frame_stack": 2, "agent_ids": True}
    loop = set_up("rmappo", partial(Relay, truncates=True), share_reward=share_reward, **settings)
    ppo = loop.algorithm.learners["agent"]
    ppo.network.actor.output.weight.data.normal_()
    collect(loop, 13)  # so that the next rollout starts in mid-episode
    data = collect(loop, 13)
    data["returns"] = data["values"]
    coefficients = dict.fromkeys(["learning_rate", "clip_range", "clip_range_vf", "ent_coef"], 0.2)
    metrics = ppo.updater.measure(data, coefficients, torch.randperm(12))
    assert data["present"].sum() == 3 * (2 * 9 + 5 + 1)
    assert (metrics["approx_kl"].item(), metrics["value_loss"].item()) == pytest.approx(
        (0, 0), abs=1e-7
    )


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "low", "high"), [("rmappo", 1, 1), ("mappo", 0.3, 0.7)])
def test_only_a_recurrent_policy_remembers(train, algo, low, high):
    run = train(Recall, algo, **QUICK, **FINAL, n_timesteps=4000)
    assert low <= run.summary["last_evaluation"]["mean_reward"] <= high


@pytest.mark.parametrize(
    "actions",
    [
        Unequal.actions,
        pytest.param((spaces.MultiDiscrete([3, 2]), spaces.Box(-1, 1, (2,))), marks=SLOW),
    ],
    ids=["discrete", "multi-discrete and continuous"],
)
def test_unequal_spaces_get_a_policy_each(train, actions):
    run = train(partial(Unequal, actions=actions), "mappo", **QUICK, **FINAL, n_timesteps=3000)
    assert list(run.model.policies) == ["agent_0", "agent_1"]
    assert run.summary["last_evaluation"]["mean_reward"] > -0.05


@pytest.mark.parametrize(
    ("settings", "score"), [({}, 0.5), ({"agent_ids": True}, 1), ({"share_policy": False}, 1)]
)
def test_twins_differ_only_by_ids_or_separate_policies(train, settings, score):
    assert (
        train(Twins, "mappo", **QUICK, **FINAL, n_timesteps=1000, **settings).summary[
            "last_evaluation"
        ]["mean_reward"]
        == score
    )


def test_opposing_teams_each_learn_their_own_side(train):
    run = train(Rivals, "mappo", **QUICK, **FINAL, n_timesteps=1500, share_reward="role")
    actions, _ = run.model.predict({agent: np.ones(1) for agent in Rivals.possible_agents})
    assert actions == {"red_0": 1, "red_1": 1, "blue_0": 0, "blue_1": 0}
    assert run.summary["last_evaluation"]["mean_reward_by_role"] == {"red": 1, "blue": -1}


@pytest.mark.parametrize(("scope", "expected"), [("role", [-1, -1, 1, 1]), ("all", [0])])
def test_one_policy_for_both_sides_keeps_their_rewards_apart(set_up, scope, expected):
    loop = set_up("mappo", Rivals, share_policy="all", share_reward=scope)
    loop.pool.step()
    assert loop.feeds["red"].advance().rewards.tolist() == expected


def test_sharing_a_reward_among_several_roles_must_be_spelt_out(train, tmp_path):
    with pytest.raises(InputError, match=r"ambiguous.*red, blue"):
        train(Rivals, "mappo", share_reward=True)
    with pytest.raises(InputError, match="would join all agents"):
        train(Toy, "mappo", share_reward="role")
    assert not (tmp_path / "logs").exists()


def test_separate_policies_are_scored_apart(train):
    """Whatever they play, the agents of the relay earn 1+2+3+4+5, 11+12 and 24+25."""
    run = train(Relay, "mappo", share_policy=False, eval_freq=999)
    scores = run.summary["last_evaluation"]
    assert scores["mean_reward_by_role"] == {"agent_0": 15, "agent_1": 23, "agent_2": 49}
    assert scores["mean_reward"] == 29


def test_opponents_of_one_role_are_scored_apart(train):
    """Paper beats rock in each of the 15 rounds."""

    class PaperAgainstRock(BaseParallelWrapper):
        def step(self, actions):
            return super().step({"player_0": 1, "player_1": 0})

    def make_env():
        return PaperAgainstRock(rps.parallel_env())

    run = train(make_env, "mappo", share_policy=False, eval_freq=999, vec_env="dummy")
    scores = run.summary["last_evaluation"]
    assert scores["mean_reward_by_role"] == {"player_0": 15, "player_1": -15}


@pytest.mark.parametrize("via", ["info", "observation"])
def test_masks_hold_for_every_agent(train, via):
    run = train(partial(Forbidden, via=via), "mappo", eval_freq=64)
    assert run.summary["last_evaluation"]["mean_reward"] == 5
    with pytest.raises(RunError, match=r"Env 0, agent 'agent_1'.*no legal action"):
        train(partial(Forbidden, via=via, stuck_at=3), "mappo")


def test_the_value_loss_against_worked_numbers():
    values, old, returns = torch.tensor([[1.0, 1, -30, 0.1], [0, 0, 0, 0], [2, 0, 0, 0.1]])
    clip = torch.tensor(0.2)
    # Clipped, the values are 0.2, 0.2, -0.2 and 0.1. One far below its target still has a loss.
    assert value_errors(values, old, returns, clip, 10.0).tolist() == pytest.approx(
        [1.62, 0.5, 250, 0]
    )
    assert value_errors(values, old, returns, clip, None).tolist() == pytest.approx(
        [3.24, 0.04, 0.04, 0]
    )


def test_actor_and_critic_have_their_own_rates_and_clips(train):
    settings = {"policy_kwargs": {"optimizer_class": "SGD"}, "n_timesteps": 64, "n_epochs": 1}
    limits = {"max_grad_norm": 1e-3, "critic_max_grad_norm": 2e-3}
    before, after = (
        train(
            Relay, "mappo", learning_rate=rate, critic_learning_rate=10 * rate, **settings, **limits
        ).model
        for rate in (0, 1)
    )
    for part, distance in (("actor", 1e-3), ("critic", 2e-2)):
        start, end = (
            getattr(model.policies["agent"].network, part).parameters() for model in (before, after)
        )
        moved = torch.cat([(b - a).flatten() for a, b in zip(start, end, strict=True)])
        assert moved.norm().item() == pytest.approx(distance, rel=1e-2)


@pytest.mark.slow
def test_the_compiled_update_agrees_with_the_eager_one(train):
    settings = {
        "critic_learning_rate": 3e-3,
        "max_grad_norm": 0.05,
        "agent_ids": True,
        "chunk_length": 2,
    }
    runs = [train(Relay, "rmappo", compile=mode, **settings) for mode in ("off", "on")]
    assert [run.summary["mode"] for run in runs] == ["eager", "compiled"]
    torch.testing.assert_close(
        *(run.model.policies["agent"].state_dict() for run in runs), atol=1e-4, rtol=0
    )


@pytest.mark.slow
def test_workers_and_evaluation_do_not_change_the_weights(train, same_weights):
    env = "pettingzoo/mpe2.simple_adversary_v3"
    assert same_weights(
        train(env, "rmappo", vec_env="dummy").model,
        train(env, "rmappo", workers=2, eval_freq=64, eval_episodes=1).model,
    )


@pytest.mark.parametrize("env", [Relay, "mpe/simple_speaker_listener"])
def test_a_loop_restored_in_mid_rollout_ends_on_the_same_weights(set_up, env, same_weights):
    settings = {
        "n_envs": 2,
        "n_steps": 12,
        "n_epochs": 2,
        "batch_size": 12,
        "n_timesteps": 96,
        "normalize": True,
    }
    first, second = (set_up("rmappo", env, **settings) for _ in range(2))
    list(islice(first, 17))
    assert second.load_state_dict(copy.deepcopy(first.state_dict())) == []
    assert [step.episodes for step in first] == [step.episodes for step in second]
    assert same_weights(first.model, second.model)


@pytest.mark.parametrize(
    ("algo", "settings", "other"),
    [
        ("mappo", {"critic_input": "own"}, "ippo"),
        ("ippo", {"critic_input": "state"}, "mappo"),
        ("mappo", {"policy_kwargs": {"gru_hidden_size": 8}}, "rmappo"),
    ],
)
def test_settings_cannot_turn_one_algorithm_into_another(train, algo, settings, other):
    with pytest.raises(InputError, match=f"Use --algo {other}"):
        train(Toy, algo, **settings)


def test_the_defaults_are_the_official_ones_and_policy_kwargs_go_on_top(tmp_path):
    (tmp_path / "a.yml").write_text(
        "default:\n  n_timesteps: 9\n  policy_kwargs: dict(activation_fn=nn.Tanh)"
    )
    manager = touchline.ExperimentManager("rmappo", Toy, conf_file="a.yml")
    saved = manager.read_hyperparameters()[1]
    official = {
        "learning_rate": 5e-4,
        "n_epochs": 15,
        "batch_size": None,
        "vf_coef": 1,
        "huber_delta": 10,
        "chunk_length": 10,
    }
    assert official.items() <= saved.items()
    assert {
        "activation_fn": "Tanh",
        "gru_hidden_size": 64,
        "input_layer_norm": True,
    }.items() <= saved["policy_kwargs"].items()


@pytest.mark.parametrize(
    ("algo", "env"), [("mappo", partial(Toy, length=9)), ("ppo", partial(Counter, length=9))]
)
def test_a_training_time_limit_truncates_training_episodes_alone(set_up, train, algo, env):
    loop = set_up(algo, env, training_time_limit=4)
    assert [episode.length for step in islice(loop, 8) for episode in step.episodes] == [4, 4]
    assert loop.pool.arrays["agent"].truncated.all()
    assert (
        train(env, algo, training_time_limit=4, **FINAL).summary["last_evaluation"]["mean_length"]
        == 9
    )
