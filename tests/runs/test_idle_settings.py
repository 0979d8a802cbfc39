"""A setting that has no effect is named in a warning, and one that has an effect is not."""

import pytest

SPREAD = "mpe/simple_spread"
LISTENER = "mpe/simple_speaker_listener"
RPS = "pettingzoo/pettingzoo.classic.rps_v2"
IQL = {"algo": "iql", "batch_size": 2, "sequence_length": 2}
LINEAR = {"net_arch": [], "activation_fn": "ELU", "layer_norm": True}


def warnings_of(train, caplog, algo, env, **settings):
    train(env, algo, n_timesteps=2, **{"preset": "none"} | settings)
    warnings = [each.getMessage() for each in caplog.records if each.levelname == "WARNING"]
    return [warning for warning in warnings if not warning.startswith("This run ended before")]


@pytest.mark.parametrize(
    ("algo", "env", "settings", "named"),
    [
        ("sac", "Pendulum-v1", {"target_update_interval": 9}, "target_update_interval"),
        ("sac", "Pendulum-v1", {"sde_sample_freq": 4}, "sde_sample_freq"),
        ("ddpg", "Pendulum-v1", {"target_noise_clip": 0.1}, "target_noise_clip"),
        ("rainbow", "CartPole-v1", {"exploration_fraction": 0.7}, "exploration_fraction"),
        ("rainbow", "CartPole-v1", {"exploration_decay": "exponential"}, "exploration_decay"),
        ("rainbow", "CartPole-v1", {"exploration_stop": 0.5}, "exploration_stop"),
        ("ppo", "CartPole-v1", {"critic_input": "state"}, "critic_input"),
        ("ppo", "CartPole-v1", {"chunk_length": 4}, "chunk_length"),
        ("ppo", "CartPole-v1", {"wandb_group": "mine"}, "wandb_group"),
        ("ppo", "CartPole-v1", {"policy_kwargs": {"log_std_init": -1}}, "policy_kwargs.log_std"),
        ("ppo", "CartPole-v1", {"gamma": 0.9, "normalize": {"gamma": 0.5}}, "normalize.gamma"),
        ("ppo", "CartPole-v1", {"normalize": {"norm_obs": False, "clip_obs": 3}}, "normalize.clip"),
        ("ppo", "CartPole-v1", {"policy_kwargs": LINEAR}, "policy_kwargs.activation_fn"),
        ("dqn", "CartPole-v1", {"policy_kwargs": LINEAR}, "policy_kwargs.layer_norm"),
        ("ppo", "CartPole-v1", {"n_eval_envs": 3}, "n_eval_envs"),
        ("ppo", "Pendulum-v1", {"eval_env_kwargs": {"g": 5}}, "eval_env_kwargs"),
        ("ppo", "CartPole-v1", {"ranks": 1, "exchange": "gradients"}, "exchange"),
        ("bc", "CartPole-v1", {"stats_window_size": 3}, "stats_window_size"),
        ("maddpg", SPREAD, {"noise_std": 0.3}, "noise_std"),
        ("mappo", SPREAD, {"share_policy": False, "agent_ids": True}, "agent_ids"),
        ("mappo", LISTENER, {"per_team": {"speaker": IQL, "listener": IQL}}, "per_team: no side"),
        ("ippo", RPS, {"self_play": {"latest": 1, "pool_size": 3}}, "self_play.pool_size"),
        ("ippo", RPS, {"self_play": {"games": 3}}, "self_play.games"),
    ],
)
def test_an_idle_setting_is_named(train, caplog, algo, env, settings, named):
    warnings = warnings_of(train, caplog, algo, env, **settings)
    assert any(warning.startswith(named) for warning in warnings), warnings


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("sac", "Pendulum-v1", {"target_update_interval": 2, "gradient_steps": 4}),
        ("ppo", "Pendulum-v1", {"policy_kwargs": {"log_std_init": -1}}),
        ("ppo", "Pendulum-v1", {"eval_env_kwargs": {"g": 5}, "eval_freq": 2, "eval_episodes": 1}),
        ("ppo", "CartPole-v1", {"gamma": 0.9, "normalize": True}),
        ("ppo", "CartPole-v1", {"policy_kwargs": LINEAR | {"net_arch": {"pi": [], "vf": [4]}}}),
        ("maddpg", SPREAD, {"policy_kwargs": LINEAR | {"net_arch": {"pi": [], "qf": [4]}}}),
        ("ppo", "CartPole-v1", {"preset": "fast"}),  # it has an n_eval_envs
        ("maddpg", SPREAD, {"preset": "default"}),  # its noise_std is for continuous_actions
        ("mappo", "CartPole-v1", {}),  # its own defaults are about teams
        ("mappo", LISTENER, {"per_team": {"speaker": IQL}}),
    ],
)
def test_a_setting_in_use_is_not(train, caplog, algo, env, settings):
    assert warnings_of(train, caplog, algo, env, **settings) == []
