default:
  n_timesteps: 1e5
  n_envs: 4
  learning_rate: lin_1e-3_1e-4
  gamma: 0.99
  buffer_size: 1e5
  learning_starts: 1000
  batch_size: 64
  target_update_interval: 500
  policy_kwargs: {net_arch: [64, 64]}

# The values of Clark et al. (2025) are the algorithm's defaults. They used the ids ALE/GAME-v5.
atari:
  n_timesteps: 5e7
  n_envs: 64
  env_wrapper:
    - touchline.envs.AtariWrapper: {terminal_on_life_loss: false}
  frame_stack: 4
  policy: CnnPolicy
  compress_replay: true
  eval_freq: 2.5e5

# DQN's entry of this name, with the algorithm's own head and exploration. A grid of 10x10 is too
# small for IMPALA's stages.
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
  gamma: 0.99
  policy_kwargs:
    features_extractor_class: SmallCNN
    features_extractor_kwargs: {channels: [16], kernels: [3], strides: [1], features_dim: 128}
    net_arch: []
    n_cosines: 32
