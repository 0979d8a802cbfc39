format_version: 1
Pendulum-v1:
  n_timesteps: 128
  n_envs: 2
  env_wrapper: []
  env_kwargs:
    max_episode_steps: 11
  eval_env_kwargs:
  callback: []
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
    full_std: true
    use_expln: false
    log_std_init: -3.0
    clip_mean: 2.0
  normalize:
    norm_obs: true
    norm_reward: true
    clip_obs: 10.0
    clip_reward: 10.0
    gamma: 0.99
    epsilon: 1e-08
    norm_obs_keys:
  frame_stack: 2
  use_sde: true
  learning_rate: 0.01
  buffer_size: 80
  learning_starts: 20
  batch_size: 8
  tau: 0.005
  gamma: 0.99
  train_freq: 4
  gradient_steps: 1
  n_steps: 1
  replay_buffer_class:
  replay_buffer_kwargs:
  noise_type:
  noise_std:
  sde_sample_freq: -1
  use_sde_at_warmup: false
  ent_coef: auto
  target_entropy: auto
  target_update_interval: 1
