"""`learn_while_collecting`, with plain PPO as the oracle."""

import threading
import time
from copy import deepcopy

import pytest
import torch
from run_contents import contents_of

import touchline
from touchline.algorithms.ppo.ppo import reanchored
from touchline.parts import Lagging, Samples
from touchline.parts.networks.view import View
from touchline.parts.optimise.updater import Updater


def weights_after_each_rollout(loop):
    network = loop.model.policies["agent"].network
    first = deepcopy(network.state_dict())
    return [first, *(deepcopy(network.state_dict()) for progress in loop if progress.learned)]


def test_the_actor_is_one_round_of_updates_behind_and_catches_up_at_the_end(set_up):
    settings = {"n_steps": 32, "batch_size": 8, "n_epochs": 2, "n_timesteps": 96}
    plain = weights_after_each_rollout(set_up("ppo", "CartPole-v1", **settings))
    loop = set_up("ppo", "CartPole-v1", learn_while_collecting=True, **settings)
    behind = weights_after_each_rollout(loop)
    torch.testing.assert_close(behind[1:3], plain[:2], atol=1e-6, rtol=0)
    assert loop.updaters[0].count == 3 * 2 * 4
    torch.testing.assert_close(
        behind[3], loop.algorithm.learners["agent"].network.state_dict(), atol=0, rtol=0
    )


def test_a_run_of_one_rollout_equals_plain_ppo(train):
    runs = [train(n_timesteps=64, learn_while_collecting=on) for on in (False, True)]
    torch.testing.assert_close(
        *(run.model.policies["agent"].state_dict() for run in runs), atol=1e-6, rtol=0
    )


def test_the_learner_starts_from_a_trained_agents_weights(train):
    earlier = train(seed=1).path
    runs = [
        train(n_timesteps=64, trained_agent=earlier, learn_while_collecting=on)
        for on in (False, True)
    ]
    torch.testing.assert_close(
        *(run.model.policies["agent"].state_dict() for run in runs), atol=1e-6, rtol=0
    )


def test_old_samples_are_weighed_by_how_likely_the_learner_now_finds_them(set_up):
    network = set_up("ppo", "CartPole-v1", n_steps=3, batch_size=2).model.policies["agent"].network
    with torch.no_grad():
        network.actor.output.weight.zero_()
        network.actor.output.bias.copy_(torch.tensor([0.75, 0.25]).log())
    data = View({"observation": torch.zeros(3, 1, 4)}).columns() | {
        "actions": torch.tensor([0, 1, 0]).view(3, 1, 1),
        "values": torch.ones(3, 1),
        "log_probs": torch.tensor([[0.5], [0.5], [0.1]]).log(),
        "advantages": torch.tensor([[2.0], [-4.0], [1.0]]),
    }
    result = reanchored(network, Samples(data), at_once=2)
    torch.testing.assert_close(result["log_probs"].exp(), torch.tensor([[0.75], [0.25], [0.75]]))
    torch.testing.assert_close(
        result["advantages"], torch.tensor([[3.0], [-2.0], [2.0]])
    )  # 7.5 is cut to 2


def test_results_do_not_depend_on_when_the_learner_works(train, monkeypatch):
    settings = {
        "n_timesteps": 320,
        "batch_size": 16,
        "learn_while_collecting": True,
        "log_interval": 1,
    }
    usual = contents_of(train(**settings).path)
    update = Updater.__call__
    run = Lagging.run
    threads = set()

    def slow_update(*arguments):
        threads.add(
            (threading.current_thread() is threading.main_thread(), torch.get_num_threads())
        )
        time.sleep(0.005)
        return update(*arguments)

    monkeypatch.setattr(Updater, "__call__", slow_update)
    assert contents_of(train(**settings).path) == usual
    assert threads == {(False, 1)}

    def run_without_a_thread(self, updates, *, is_last, may_use_thread):
        return run(self, updates, is_last=is_last, may_use_thread=False)

    threads.clear()
    monkeypatch.setattr(Lagging, "run", run_without_a_thread)
    assert contents_of(train(**settings).path) == usual
    assert threads == {(True, 1)}


@pytest.mark.slow
def test_compiled_updates_reach_the_actor(train):
    runs = [
        train(n_timesteps=256, learn_while_collecting=True, compile=mode) for mode in ("off", "on")
    ]
    assert [run.summary["mode"] for run in runs] == ["eager", "compiled"]
    torch.testing.assert_close(
        *(run.model.policies["agent"].state_dict() for run in runs), atol=1e-4, rtol=0
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cores", "asked", "expected"),
    [(1, {}, (1, 1)), (4, {}, (2, 2)), (2, {"workers": 2, "num_threads": 2}, (2, 2))],
)
def test_learning_and_envs_each_get_half_of_the_cores_unless_told(
    monkeypatch, cores, asked, expected
):
    for module in ("runs.spec", "parts.hardware", "envs.pool.array_pool"):
        monkeypatch.setattr(f"touchline.{module}.usable_cores", lambda: cores)
    options = {
        "n_timesteps": 1,
        "n_envs": 4,
        "eval_freq": 0,
        "verbose": 0,
        "vec_env": "subproc",
        "device": "cpu",
    }
    summary = touchline.train("ppo", "ALE/Pong-v5", preset="fast", **options, **asked).summary
    assert (summary["workers"], summary["threads"]) == expected


LAGGING = {"n_steps": 16, "batch_size": None, "n_epochs": 8, "learn_while_collecting": True}


def test_values_are_clipped_round_the_learners_own(train):
    """In a round's first update no value has moved yet, so even a tiny limit changes nothing."""
    settings = LAGGING | {"n_epochs": 1, "n_timesteps": 160, "learning_rate": 1e-2}
    free, clipped = (train(clip_range_vf=limit, **settings) for limit in (None, 1e-4))
    weights = [run.model.policies["agent"].state_dict() for run in (free, clipped)]
    torch.testing.assert_close(*weights, atol=1e-5, rtol=0)


def test_the_actors_values_are_read_in_the_units_that_it_learned_them_in(set_up):
    """The first two rollouts are both the untrained network's, whose units are 0 and 1."""
    settings = LAGGING | {"n_steps": 2, "n_timesteps": 4, "gamma": 0.5, "gae_lambda": 0}
    loop = set_up("ppo", "toy_envs:OneState-v0", normalize_values=True, learning_rate=0, **settings)
    policy = loop.model.policies["agent"]
    with torch.no_grad():
        value = policy.network.value(loop.feeds["agent"].view)[0].item()
    list(loop)
    assert policy.value_scale.count.item() == pytest.approx(4, abs=1e-3)
    assert policy.value_scale.mean.item() == pytest.approx(1 + 0.5 * value, abs=1e-3)
