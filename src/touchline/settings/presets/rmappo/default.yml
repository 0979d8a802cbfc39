default:
  n_timesteps: 1e6
  n_envs: 8

mpe/simple_spread:
  n_timesteps: 3e6
  n_envs: 128
  share_reward: true
  learning_rate: lin_1.5e-3
  n_steps: 25
  batch_size: 800
  n_epochs: 5
  gamma: 0.95
  gae_lambda: 0.9
  eval_freq: 5e5
  eval_episodes: 200
  n_eval_envs: 200

football:
  n_timesteps: 1e6
  n_envs: 8
  share_reward: true
  normalize: {norm_reward: false, clip_obs: 5}
  policy_kwargs: {net_arch: [128, 128], input_layer_norm: false}
  learning_rate: lin_7e-4_1e-4
  n_steps: 256
  batch_size: 512
  n_epochs: 5
  gamma: 0.99
  gae_lambda: 0.9
  ent_coef: 0.01
  eval_freq: 2e5
  eval_episodes: 100
