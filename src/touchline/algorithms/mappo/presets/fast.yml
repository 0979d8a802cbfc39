# A good score in the least time on a CPU, for mappo. docs/fast.md has the scores.

# Particles, tuned on spread. Rewards come at every step, so a short horizon loses little.

mpe:
  n_timesteps: 1e6
  n_envs: 128
  share_reward: all
  policy_kwargs: {layer_norm: false, input_layer_norm: false}
  learning_rate: lin_3e-3
  n_steps: 25
  batch_size: 400
  n_epochs: 4
  gamma: 0.85
  gae_lambda: 0.5
  clip_range: 0.3
  ent_coef: 0.003
  eval_freq: 5e5
  eval_episodes: 200
  n_eval_envs: 200

# Football. The engine takes nearly all of the time, so what counts is to learn in few steps.
# docs/football.md gives the reasons for these values.

football: &football
  n_timesteps: 2e6
  n_envs: 8
  env_kwargs: {rewards: "scoring,progress"}
  share_reward: true
  normalize: {norm_reward: false, clip_obs: 5}
  policy_kwargs: {net_arch: [128, 128], input_layer_norm: false}
  learning_rate: lin_1e-3_1e-4
  n_steps: 256
  batch_size: 512
  n_epochs: 6
  gae_lambda: 0.9
  ent_coef: lin_0.01_0.002
  eval_freq: 1e6
  eval_episodes: 50
  n_eval_envs: 2

football/academy_3_vs_1_with_keeper: &passing_game
  <<: *football
  n_timesteps: 6e5
  training_time_limit: 80
  env_kwargs: {rewards: "scoring,approach,passing,shooting"}
  learning_rate: lin_1e-3_3e-4
  gamma: 0.997
  n_steps: 128
  n_epochs: 8
  clip_range: 0.3
  ent_coef: lin_0.02_0.002
football/academy_pass_and_shoot_with_keeper:
  <<: *football
  n_timesteps: 4e5
  training_time_limit: 80
football/academy_run_pass_and_shoot_with_keeper:
  <<: *passing_game
  n_timesteps: 9e5
football/academy_counterattack_easy:
  <<: *passing_game
  n_timesteps: 9e5
  training_time_limit: 200
