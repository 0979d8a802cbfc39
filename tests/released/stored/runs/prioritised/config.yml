format_version: 1
CartPole-v1:
  n_timesteps: 128
  n_envs: 2
  env_wrapper: []
  env_kwargs:
    max_episode_steps: 11
  eval_env_kwargs:
  callback:
  - released.toys.Witness: {}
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
    - 6
    activation_fn: ReLU
    layer_norm: false
    dueling: false
  normalize:
  frame_stack: 1
  learning_rate: lin_1e-2
  buffer_size: 60
  learning_starts: 20
  batch_size: 8
  tau: 1.0
  gamma: 0.99
  train_freq: 2
  gradient_steps: 1
  n_steps: 3
  replay_buffer_class:
  replay_buffer_kwargs:
  exploration_fraction: 1.0
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.04
  prioritized_replay: true
  prioritized_replay_alpha: 0.6
  prioritized_replay_beta0: 0.4
  prioritized_replay_eps: 1e-06
  target_update_interval: 16
  max_grad_norm: 10.0
  double_q: false
