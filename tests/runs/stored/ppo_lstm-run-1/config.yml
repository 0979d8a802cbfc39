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
    full_std: true
    use_expln: false
    net_arch:
      pi:
      - 4
      vf:
      - 4
    activation_fn: Tanh
    layer_norm: false
    input_layer_norm: false
    gru_hidden_size:
    ortho_init: true
    log_std_init: 0.0
    squash_output: false
    share_features_extractor: true
    lstm_hidden_size: 3
    n_lstm_layers: 1
    enable_critic_lstm: true
    shared_lstm: false
  normalize:
    norm_obs: true
    norm_reward: true
    clip_obs: 10.0
    clip_reward: 10.0
    gamma: 0.99
    epsilon: 1e-08
    norm_obs_keys:
  frame_stack: 2
  use_sde: false
  normalize_values: false
  critic_input: own
  share_policy: true
  share_reward: false
  agent_ids: false
  sde_sample_freq: -1
  learning_rate: 0.01
  n_steps: 32
  gamma: 0.99
  gae_lambda: 0.95
  ent_coef: 0.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  batch_size: 32
  n_epochs: 1
  clip_range: 0.2
  clip_range_vf:
  normalize_advantage: true
  target_kl:
  log_barrier_coef:
  huber_delta:
  critic_learning_rate:
  critic_max_grad_norm:
  chunk_length:
