"""What a rollout's hooks see, and what they may change."""

from functools import partial
from itertools import islice

import pytest
import torch
from toy_envs import Scripted
from toy_late_teams import Legacy
from toy_teams import Relay

from touchline import InputError, RunError

ROLLOUT = {"n_steps": 12, "n_timesteps": 1, "batch_size": 12, "n_epochs": 1, "normalize": False}


def learn_with_hook(loop, hook):
    loop.feeds["agent"].rollout_hooks.append(hook)
    list(loop)


@pytest.mark.parametrize("stack", [1, 3])
@pytest.mark.parametrize("algo", ["ppo", "pqn"])
def test_next_observations_are_each_episodes_own_last_ones(set_up, algo, stack):
    def stacked(frames):
        return ([0.0] * stack + [frame.item() for frame in frames])[-stack:]

    loop = set_up(algo, partial(Scripted, [1, -4, 2, -1]), n_envs=2, frame_stack=stack, **ROLLOUT)
    seen = []
    learn_with_hook(loop, seen.append)
    (steps,) = seen
    assert steps.terminated.any()
    assert steps.truncated.any()
    for env, played in enumerate(loop.pool.call("played")):
        frames, actions, rewards, terminated, ended = zip(*played, strict=True)
        assert steps.observations[:, env].tolist() == [stacked(each[:-1]) for each in frames]
        assert steps.next_observations[:, env].tolist() == [stacked(each) for each in frames]
        assert steps.actions[:, env].flatten().tolist() == list(actions)
        assert steps.rewards[:, env].tolist() == list(rewards)
        assert steps.terminated[:, env].tolist() == list(terminated)
        assert (steps.terminated | steps.truncated)[:, env].tolist() == list(ended)


def test_changed_rewards_and_new_columns_reach_the_samples(set_up):
    def hook(steps):
        steps.rewards = torch.full((12, 1), 5.0)
        steps.add(time=torch.arange(12)[:, None])

    loop = set_up("ppo", partial(Scripted, [3]), gamma=0, **ROLLOUT | {"n_steps": 99})
    loop.feeds["agent"].rollout_hooks.append(hook)
    list(islice(loop, 12))
    samples, _ = loop.algorithm.learners["agent"].collector.take(1, False, None)
    torch.testing.assert_close(samples.returns, torch.full((12, 1), 5.0))
    assert samples.time.flatten().tolist() == list(range(12))
    with pytest.raises(InputError, match="no next observations"):
        _ = samples.next_view


def test_a_hook_that_only_looks_changes_no_weight(set_up, same_weights):
    plain, watched = (set_up("ppo", "CartPole-v1", frame_stack=2, **ROLLOUT) for _ in range(2))
    list(plain)
    learn_with_hook(watched, lambda steps: steps.next_observations)
    assert same_weights(plain.model, watched.model)


def test_a_hook_that_spoils_a_reward_is_named(set_up):
    def divide_by_zero(steps):
        steps.rewards /= 0

    with pytest.raises(RunError, match="divide_by_zero has left a reward that is not finite"):
        learn_with_hook(set_up("ppo", "CartPole-v1", **ROLLOUT), divide_by_zero)


def test_a_hook_that_would_never_be_called_is_refused(set_up):
    with pytest.raises(InputError, match="would never be called"):
        learn_with_hook(set_up("dqn", "CartPole-v1", n_timesteps=1), print)


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (Relay, [20, 25, 51]),  # 15, 23 and 49, and a bonus for each of their 5, 2 and 2 steps
        (Legacy, [12, 116]),  # 6 for 6 steps, and 112 for 2 steps and 2 late rewards
    ],
)
def test_a_bonus_is_not_paid_to_absent_agents(set_up, env, expected):
    def add_a_bonus(steps):
        steps.rewards += 1

    loop = set_up("ippo", env, n_steps=99, gamma=1, gae_lambda=1, normalize_values=False)
    loop.feeds["agent"].rollout_hooks.append(add_a_bonus)
    list(islice(loop, 12))
    samples, _ = loop.algorithm.learners["agent"].collector.take(1, False, None)
    first_steps = samples.present.argmax(0, keepdim=True)
    assert samples.returns.gather(0, first_steps)[0].tolist() == pytest.approx(expected, abs=1e-3)
