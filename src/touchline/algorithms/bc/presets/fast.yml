# The frames, the network and the discount of PPO's fast preset, for the datasets of its models.

atari:
  n_timesteps: 2e4
  env_wrapper:
    - touchline.envs.AtariWrapper: {screen_size: 42}
  normalize: {norm_reward: false, epsilon: 16, clip_obs: 15}
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs:
    features_extractor_class: SmallCNN
  learning_rate: lin_1e-3
  batch_size: 128
  gamma: 0.98
  eval_freq: 1e4
