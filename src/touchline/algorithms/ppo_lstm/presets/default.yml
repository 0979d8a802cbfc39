# These values are those that RL Baselines3 Zoo 2.9.2 tuned (MIT licence, github.com/DLR-RM/rl-baselines3-zoo).

default:
  n_timesteps: 1e6

atari:
  n_timesteps: 1e7
  n_envs: 8
  env_wrapper:
    - touchline.envs.AtariWrapper: {terminal_on_life_loss: false}
  frame_stack: 4
  policy: CnnLstmPolicy
  policy_kwargs: {lstm_hidden_size: 128, enable_critic_lstm: false}
  learning_rate: lin_2.5e-4
  batch_size: 256
  n_epochs: 4
  clip_range: lin_0.1
  ent_coef: 0.01

CartPoleNoVel-v1:
  n_timesteps: 1e5
  n_envs: 8
  normalize: true
  policy_kwargs: &small {lstm_hidden_size: 64, net_arch: [64], activation_fn: ReLU, ortho_init: false}
  learning_rate: lin_1e-3
  n_steps: 32
  batch_size: 256
  n_epochs: 20
  gamma: 0.98
  gae_lambda: 0.8
  clip_range: lin_0.2

PendulumNoVel-v1:
  n_timesteps: 1e5
  n_envs: 4
  normalize: true
  use_sde: true
  sde_sample_freq: 4
  policy_kwargs: *small
  learning_rate: 1e-3
  n_steps: 1024
  gamma: 0.9

MountainCarNoVel-v0:
  n_timesteps: 1e6
  n_envs: 16
  normalize: true
  n_steps: 16
  n_epochs: 4
  gae_lambda: 0.98

LunarLanderNoVel-v3: &lander
  n_timesteps: 5e6
  n_envs: 32
  normalize: true
  policy_kwargs: *small
  n_steps: 512
  n_epochs: 4
  gamma: 0.999
  gae_lambda: 0.98
  ent_coef: 0.01
LunarLanderContinuousNoVel-v3: *lander
