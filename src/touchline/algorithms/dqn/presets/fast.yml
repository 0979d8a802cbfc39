# Any Atari game on a CPU, with the small frames and network of PPO's fast preset.

atari:
  n_timesteps: 4e5
  n_envs: 16
  env_wrapper:
    - touchline.envs.AtariWrapper: {screen_size: 42}
  normalize: {norm_reward: false, epsilon: 16, clip_obs: 15}
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs: {features_extractor_class: SmallCNN, dueling: true, optimizer_kwargs: {eps: 1.5e-4}}
  learning_rate: lin_5e-4_5e-5
  buffer_size: 1e5
  learning_starts: 5000
  batch_size: 64
  train_freq: 1
  n_steps: 5
  double_q: true
  target_update_interval: 1600
  exploration_fraction: 0.15
  exploration_final_eps: 0.005
  eval_freq: 1e6
  eval_episodes: 10
  n_eval_envs: 10
