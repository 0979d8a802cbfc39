# Any Atari game on a CPU, with the small frames and network of PPO's fast preset.
# docs/atari.md gives the reasons for these values.

atari:
  n_timesteps: 3.8e5
  n_envs: 16
  env_wrapper:
    - touchline.envs.AtariWrapper: {screen_size: 42}
  normalize: {norm_reward: false, epsilon: 16, clip_obs: 15}
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs: {features_extractor_class: SmallCNN, dueling: true, optimizer_kwargs: {eps: 2e-5}}
  learning_rate: lin_4e-4_4e-5
  buffer_size: 1e5
  learning_starts: 4000
  batch_size: 32
  train_freq: 1
  n_steps: 5
  prioritized_replay: true
  target_update_interval: 1600
  exploration_fraction: 0.1
  exploration_final_eps: 0.01
  evaluation_eps: 0.001
  eval_freq: 1e6
  eval_episodes: 10
  n_eval_envs: 10
