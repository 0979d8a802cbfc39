"""Envs whose tensors are on a GPU get their actions there, and train."""

import pytest
from toy_batches import IsaacStyle, Walks

import touchline


@pytest.mark.parametrize(
    ("algo", "env", "kwargs"),
    [("ppo", Walks, {}), ("ppo", IsaacStyle, {"final_obs": True}), ("sac", IsaacStyle, {})],
)
def test_tensors_on_a_gpu(gpu, algo, env, kwargs, train):
    settings = {"n_timesteps": 64, "policy_kwargs": {"net_arch": [8]}, "eval_freq": 64}
    run = train(env, algo, device="cuda", env_kwargs=kwargs | {"device": "cuda"}, **settings)
    result = touchline.evaluate(run.model, episodes=2, n_envs=2)
    assert 7 <= result.mean_reward / result.mean_length <= 13
