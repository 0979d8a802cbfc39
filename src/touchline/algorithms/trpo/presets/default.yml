# These values are those that RL Baselines3 Zoo 2.9.2 tuned (MIT licence, github.com/DLR-RM/rl-baselines3-zoo).

default:
  n_timesteps: 1e6

# Classic control

CartPole-v1:
  n_timesteps: 1e5
  n_envs: 2
  n_steps: 512
  batch_size: 512
  cg_damping: 1e-3
  gae_lambda: 0.98
  n_critic_updates: 20

Pendulum-v1:
  n_timesteps: 1e5
  n_envs: 2
  n_steps: 1024
  gamma: 0.9
  n_critic_updates: 15
  use_sde: true
  sde_sample_freq: 4

Acrobot-v1: &normalised {n_timesteps: 1e5, n_envs: 2, normalize: true, n_steps: 1024}
MountainCar-v0: {<<: *normalised, n_critic_updates: 20}

MountainCarContinuous-v0:
  n_timesteps: 5e4
  n_envs: 2
  normalize: true
  use_sde: true
  sde_sample_freq: 4

# Box2D

LunarLander-v3:
  n_timesteps: 2e5
  n_envs: 2
  n_steps: 512
  cg_damping: 0.01
  gae_lambda: 0.98
  n_critic_updates: 15
LunarLanderContinuous-v3: {<<: *normalised, n_critic_updates: 20}

BipedalWalker-v3: &locomotion
  <<: *normalised
  n_timesteps: 1e6
  cg_max_steps: 25
  n_critic_updates: 20

# MuJoCo. The values were tuned on earlier versions of the envs.

HalfCheetah-v5: {<<: *locomotion, target_kl: 0.04}
Ant-v5: *locomotion
Walker2d-v5: *locomotion
Hopper-v5: *locomotion
Humanoid-v5: {<<: *locomotion, n_timesteps: 2e6}
Swimmer-v5: {<<: *locomotion, gamma: 0.9999}
