# These values are those that RL Baselines3 Zoo 2.9.2 tuned (MIT licence, github.com/DLR-RM/rl-baselines3-zoo).

default:
  n_timesteps: 1e6

atari:
  n_timesteps: 1e7
  n_envs: 16
  env_wrapper: touchline.envs.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs: {optimizer_class: RMSpropTFLike, optimizer_kwargs: {eps: 1e-5}}
  ent_coef: 0.01
  vf_coef: 0.25

# Classic control

CartPole-v1: {n_timesteps: 5e5, n_envs: 8}
Acrobot-v1: {n_timesteps: 5e5, n_envs: 16, normalize: true}
MountainCar-v0: {n_timesteps: 1e6, n_envs: 16, normalize: true}

Pendulum-v1: &smooth
  n_timesteps: 1e6
  n_envs: 8
  normalize: true
  use_sde: true
  policy_kwargs: {log_std_init: -2, ortho_init: false}
  learning_rate: lin_7e-4
  n_steps: 8
  gamma: 0.9
  gae_lambda: 0.9
  vf_coef: 0.4

MountainCarContinuous-v0:
  n_timesteps: 1e5
  n_envs: 4
  normalize: true
  use_sde: true
  sde_sample_freq: 16
  policy_kwargs: {ortho_init: false}
  n_steps: 100

# Box2D

LunarLander-v3:
  n_timesteps: 2e5
  n_envs: 8
  learning_rate: lin_8.3e-4
  gamma: 0.995
  ent_coef: 1e-5
LunarLanderContinuous-v3: {<<: *smooth, n_timesteps: 5e6, n_envs: 4, gamma: 0.99}

# MuJoCo. The values were tuned on earlier versions of the envs.

HalfCheetah-v5: &mujoco {n_timesteps: 1e6, normalize: true}
Ant-v5: *mujoco
Walker2d-v5: *mujoco
Hopper-v5: *mujoco
Swimmer-v5: {<<: *mujoco, gamma: 0.9999}
