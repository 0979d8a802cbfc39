# Any Atari game on a CPU, with the small frames and network of PPO's fast preset.

atari:
  n_timesteps: 6e5
  n_envs: 16
  env_wrapper:
    - touchline.envs.AtariWrapper: {screen_size: 42}
  normalize: {norm_reward: false, epsilon: 16, clip_obs: 15}
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs: {features_extractor_class: SmallCNN, dueling: true, optimizer_class: Adam}
  learning_rate: lin_7e-4_5e-5
  gamma: 0.98
  q_lambda: 0.8
  exploration_final_eps: 0.005
  eval_freq: 1e6
  eval_episodes: 10
  n_eval_envs: 10
