# Any Atari game on a CPU, with the small frames of DQN's fast preset. Strides take the place of
# max-pools, and only the smaller stage has a residual block.

atari:
  n_timesteps: 4e5
  n_envs: 16
  env_wrapper:
    - touchline.envs.AtariWrapper: {screen_size: 42}
  normalize: {norm_reward: false, epsilon: 16, clip_obs: 15}
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs:
    features_extractor_class: ImpalaCNN
    features_extractor_kwargs:
      channels: [16, 16]
      kernels: 4
      strides: 2
      blocks: [0, 1]
      max_pool: false
      spectral_norm: true
    net_arch: [64]
    n_cosines: 32
  precision: auto
  learning_rate: lin_7e-4_5e-5
  gamma: 0.99
  buffer_size: 1e5
  learning_starts: 5000
  batch_size: 64
  n_steps: 5
  target_update_interval: 1600
  evaluation_eps: 0.001
  eval_freq: 1e6
  eval_episodes: 10
  n_eval_envs: 10
