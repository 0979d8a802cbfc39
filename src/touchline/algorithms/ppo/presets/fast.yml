# Any Atari game in minutes on a CPU. docs/atari.md gives the reasons for these values.

atari:
  n_timesteps: 7.5e5
  n_envs: 16
  env_wrapper:
    - touchline.envs.AtariWrapper: {screen_size: 42}
  normalize: {norm_reward: false, epsilon: 16, clip_obs: 15}
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs:
    features_extractor_class: SmallCNN
  learning_rate: lin_1e-3_1e-4
  n_steps: 32
  batch_size: 128
  n_epochs: 3
  learn_while_collecting: true
  gamma: 0.98
  gae_lambda: 0.8
  normalize_advantage: rollout
  ent_coef: cos_0.01_0.001
  log_barrier_coef: cos_0.005
  vf_coef: 3
  eval_freq: 1e6
  eval_episodes: 10
  n_eval_envs: 10
