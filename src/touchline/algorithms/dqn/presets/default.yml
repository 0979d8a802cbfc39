# Unless an entry says otherwise, these values are those that RL Baselines3 Zoo 2.9.2 tuned (MIT licence,
# github.com/DLR-RM/rl-baselines3-zoo).

default:
  n_timesteps: 1e6

atari:
  n_timesteps: 1e7
  env_wrapper: touchline.envs.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  buffer_size: 1e5
  learning_starts: 1e5
  target_update_interval: 1000
  exploration_final_eps: 0.01

CartPole-v1:
  n_timesteps: 5e4
  learning_rate: 2.3e-3
  batch_size: 64
  buffer_size: 1e5
  learning_starts: 1000
  train_freq: 256
  gradient_steps: 128
  target_update_interval: 10
  exploration_fraction: 0.16
  exploration_final_eps: 0.04
  policy_kwargs: {net_arch: [256, 256]}

MountainCar-v0:
  n_timesteps: 1.2e5
  learning_rate: 4e-3
  batch_size: 128
  buffer_size: 1e4
  learning_starts: 1000
  gamma: 0.98
  train_freq: 16
  gradient_steps: 8
  target_update_interval: 600
  exploration_fraction: 0.2
  exploration_final_eps: 0.07
  policy_kwargs: {net_arch: [256, 256]}

Acrobot-v1: &acrobot
  n_timesteps: 1e5
  learning_rate: 6.3e-4
  batch_size: 128
  buffer_size: 5e4
  learning_starts: 0
  gradient_steps: -1
  target_update_interval: 250
  exploration_fraction: 0.12
  exploration_final_eps: 0.1
  policy_kwargs: {net_arch: [256, 256]}
LunarLander-v3: *acrobot

# A quick run with the CNN of Young and Tian (2019), who train for 5M steps. It is not the Zoo's.
minatar:
  n_timesteps: 1e5
  n_envs: 16
  learning_rate: lin_2e-3_2e-4
  buffer_size: 1e5
  learning_starts: 2000
  batch_size: 64
  train_freq: 1
  target_update_interval: 800
  eval_freq: 1e5
  eval_episodes: 50
  n_eval_envs: 10
  exploration_fraction: 0.2
  exploration_final_eps: 0.01
  policy_kwargs:
    features_extractor_class: SmallCNN
    features_extractor_kwargs: {channels: [16], kernels: [3], strides: [1], features_dim: 128}

# Turn-based games, for `self_play`. These are not the Zoo's, and are not tuned.
pettingzoo/classic/tictactoe-v3: &board_game
  n_timesteps: 3e5
  n_envs: 64
  policy_kwargs: {net_arch: [128, 128]}
  learning_rate: lin_1e-3
  batch_size: 128
  buffer_size: 1e5
  learning_starts: 2000
  train_freq: 1
  gradient_steps: 2
  target_update_interval: 2000
  exploration_fraction: 0.3
  exploration_final_eps: 0.2
  evaluation_eps: 0.05
  eval_freq: 1e5
  eval_episodes: 100
  n_eval_envs: 20
pettingzoo/classic/connect_four-v3:
  <<: *board_game
  n_timesteps: 3e6
  policy_kwargs: {net_arch: [256, 256]}
  buffer_size: 5e5
  gamma: 0.95
  exploration_final_eps: 0.1
  eval_freq: 4e5
