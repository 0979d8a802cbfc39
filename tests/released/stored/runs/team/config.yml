format_version: 1
mpe/simple_speaker_listener:
  n_timesteps: 128
  n_envs: 2
  env_wrapper: []
  env_kwargs:
    max_cycles: 11
  eval_env_kwargs:
  callback:
  - released.toys.Witness: {}
  monitor_kwargs:
  action_masks: true
  training_time_limit:
  eval_freq: 50
  eval_episodes: 1
  n_eval_envs: 200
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
    activation_fn: ReLU
    layer_norm: true
    input_layer_norm: true
    gru_hidden_size: 4
    ortho_init: true
    log_std_init: 0.0
    squash_output: false
    share_features_extractor: false
  normalize:
  frame_stack: 1
  use_sde: false
  normalize_values: true
  critic_input: state
  share_policy: true
  share_reward: all
  agent_ids: false
  sde_sample_freq: -1
  learning_rate: lin_1e-2
  n_steps: 16
  gamma: 0.95
  gae_lambda: 0.9
  ent_coef: 0.01
  vf_coef: 1.0
  max_grad_norm: 10.0
  batch_size: 16
  n_epochs: 2
  clip_range: 0.2
  clip_range_vf: 0.2
  normalize_advantage: rollout
  target_kl:
  log_barrier_coef:
  huber_delta: 10.0
  critic_learning_rate:
  critic_max_grad_norm: 10.0
  chunk_length: 4
  learn_while_collecting: false
