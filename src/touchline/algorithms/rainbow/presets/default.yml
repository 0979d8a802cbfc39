# Rewards are normalised, so that returns of any scale come near the atoms' range.
default:
  n_timesteps: 1e5
  n_envs: 4
  normalize: {norm_obs: false}
  learning_rate: lin_1e-3_1e-4
  buffer_size: 1e5
  learning_starts: 1000
  batch_size: 64
  train_freq: 1
  target_update_interval: 500
  policy_kwargs: {net_arch: [64, 64]}

# The values of Hessel et al. (2018) are the algorithm's defaults.
atari:
  n_timesteps: 5e7
  env_wrapper: touchline.envs.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  compress_replay: true
  eval_freq: 2.5e5

# DQN's entry of this name, with the algorithm's own head and exploration.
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
  policy_kwargs:
    features_extractor_class: SmallCNN
    features_extractor_kwargs: {channels: [16], kernels: [3], strides: [1], features_dim: 128}
    net_arch: []
