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
    optimizer_class: RAdam
    optimizer_kwargs:
    net_arch:
    - 6
    activation_fn: ReLU
    layer_norm: true
    dueling: false
  normalize:
    norm_obs: false
    norm_reward: true
    clip_obs: 10.0
    clip_reward: 10.0
    gamma: 0.99
    epsilon: 1e-08
    norm_obs_keys:
  frame_stack: 1
  exploration_fraction: 0.2
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.2
  learning_rate: lin_1e-2
  n_steps: 16
  batch_size: 16
  n_epochs: 2
  gamma: 0.99
  q_lambda: 0.95
  max_grad_norm: 10.0
