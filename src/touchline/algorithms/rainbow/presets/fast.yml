# Any Atari game on a CPU, with the small frames and CNN of DQN's fast preset.

atari:
  n_timesteps: 4e5
  n_envs: 16
  env_wrapper:
    - touchline.envs.AtariWrapper: {screen_size: 42}
  normalize: {norm_reward: false, epsilon: 16, clip_obs: 15}
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs:
    features_extractor_class: SmallCNN
    net_arch: []
    v_min: -5
    v_max: 5
  precision: auto
  learning_rate: lin_7e-4_5e-5
  buffer_size: 1e5
  learning_starts: 5000
  batch_size: 64
  train_freq: 1
  n_steps: 5
  target_update_interval: 1600
  eval_freq: 1e6
  eval_episodes: 10
  n_eval_envs: 10
