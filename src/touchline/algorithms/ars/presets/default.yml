# These values are those that RL Baselines3 Zoo 2.9.2 tuned (MIT licence, github.com/DLR-RM/rl-baselines3-zoo),
# but for n_envs, which is 1 there. Where all episodes are as long, every candidate has an env. Elsewhere an env
# plays several in turn, as one that runs out of candidates spends steps and adds nothing.

default:
  n_timesteps: 1e6
  policy: LinearPolicy
  n_delta: 2
  n_top: 2
  delta_std: 0.02

# Classic control and Box2D

CartPole-v1:
  n_timesteps: 5e4
  n_envs: 2
  policy: LinearPolicy
  n_delta: 2

Pendulum-v1: &small
  n_timesteps: 2e6
  n_envs: 8
  normalize: &observations {norm_obs: true, norm_reward: false}
  policy_kwargs: {net_arch: [16]}
  zero_policy: false
  learning_rate: 0.018
  n_delta: 4
  n_top: 1
  delta_std: 0.1
Acrobot-v1: {<<: *small, n_timesteps: 5e5, n_envs: 2}
MountainCar-v0: {<<: *small, n_timesteps: 5e5, n_envs: 4, n_delta: 8}
MountainCarContinuous-v0: {<<: *small, n_timesteps: 5e5, n_envs: 2, delta_std: 0.2}
LunarLander-v3: {<<: *small, n_envs: 2, n_delta: 6}
LunarLanderContinuous-v3: {<<: *small, n_envs: 2}

BipedalWalker-v3:
  n_timesteps: 1e8
  n_envs: 16
  normalize: *observations
  policy_kwargs: {net_arch: [16]}
  n_delta: 64
  n_top: 32
  delta_std: 0.0075
  alive_bonus_offset: -0.1

# MuJoCo. The values were tuned on earlier versions of the envs.

Swimmer-v5:
  n_timesteps: 2e6
  n_envs: 2
  policy: LinearPolicy
  n_delta: 1
  delta_std: 0.01

HalfCheetah-v5:
  n_timesteps: 1.25e7
  n_envs: 64
  policy: LinearPolicy
  normalize: *observations
  n_delta: 32
  n_top: 4
  delta_std: 0.03

Hopper-v5: &walking
  n_timesteps: 7e6
  n_envs: 4
  policy: LinearPolicy
  normalize: *observations
  learning_rate: 0.01
  n_delta: 8
  n_top: 4
  delta_std: 0.025
  alive_bonus_offset: -1
Walker2d-v5: {<<: *walking, n_timesteps: 7.5e7, n_envs: 16, learning_rate: 0.03, n_delta: 40, n_top: 30}
Ant-v5: {<<: *walking, n_timesteps: 7.5e7, n_envs: 20, learning_rate: 0.015, n_delta: 60, n_top: 20}

Humanoid-v5:
  <<: *walking
  n_timesteps: 2.5e8
  n_envs: 64
  learning_rate: 0.02
  n_delta: 256
  n_top: 256
  delta_std: 0.0075
  alive_bonus_offset: -5
