format_version: 1
Pendulum-v1:
  n_timesteps: 128
  n_envs: 2
  env_wrapper:
  - touchline.envs.MaskVelocityWrapper: {}
  - touchline.envs.FrameSkip:
      skip: 2
  - touchline.envs.HistoryWrapper:
      horizon: 2
  - touchline.envs.TimeFeatureWrapper: {}
  env_kwargs:
    max_episode_steps: 11
  eval_env_kwargs:
  callback:
  - released.toys.Witness: {}
  - touchline.callbacks.CheckpointCallback:
      save_freq: 25
      save_path: saved
  - touchline.callbacks.StopTrainingOnRewardThreshold:
      reward_threshold: 1
  - touchline.callbacks.StopTrainingOnNoModelImprovement:
      max_no_improvement_evals: 9
  - touchline.callbacks.StopTrainingOnMaxEpisodes:
      max_episodes: 9
  monitor_kwargs:
  action_masks: true
  training_time_limit:
  eval_freq: 50
  eval_episodes: 1
  n_eval_envs: 1
  precision: fp32
  stats_window_size: 100
  policy:
  policy_kwargs:
    features_extractor_class:
    features_extractor_kwargs: {}
    normalize_images: true
    optimizer_class: Adam
    optimizer_kwargs:
    net_arch:
      pi:
      - 6
      qf:
      - 6
    activation_fn: ReLU
    n_critics: 2
    share_features_extractor: false
  normalize:
  frame_stack: 1
  learning_rate: lin_1e-2
  buffer_size: 60
  learning_starts: 20
  batch_size: 8
  tau: 0.005
  gamma: 0.98
  train_freq: 2
  gradient_steps: 1
  n_steps: 1
  replay_buffer_class:
  replay_buffer_kwargs:
  noise_type: ornstein-uhlenbeck
  noise_std: 0.3
  policy_delay: 2
  target_policy_noise: 0.2
  target_noise_clip: 0.5
