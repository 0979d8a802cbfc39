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
    full_std: true
    use_expln: false
    net_arch:
      pi:
      - 6
      vf:
      - 6
    activation_fn: Tanh
    layer_norm: false
    input_layer_norm: false
    gru_hidden_size:
    ortho_init: true
    log_std_init: 0.0
    squash_output: false
    share_features_extractor: true
  normalize:
  frame_stack: 1
  use_sde: false
  normalize_values: false
  critic_input: own
  share_policy: true
  share_reward: false
  agent_ids: false
  sde_sample_freq: -1
  learning_rate: lin_1e-2
  n_steps: 16
  gamma: 0.98
  gae_lambda: 0.8
  ent_coef: 0.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  batch_size: 16
  n_epochs: 2
  clip_range: lin_0.2
  clip_range_vf:
  normalize_advantage: true
  target_kl:
  log_barrier_coef:
  huber_delta:
  critic_learning_rate:
  critic_max_grad_norm:
  chunk_length: 10
  learn_while_collecting: true
