# The settings of the training scripts of Yu et al. (2022), github.com/marlbenchmark/on-policy (MIT licence), all of
# which use rmappo. What is not shown is that algorithm's default. None of these has been run to the end.

mpe/simple_reference: &particles
  n_timesteps: 3e6
  n_envs: 128
  share_reward: all
  learning_rate: 7e-4
  n_steps: 25
  eval_freq: 4e5
  eval_episodes: 200
  n_eval_envs: 200
mpe/simple_speaker_listener: {<<: *particles, n_timesteps: 2e6}
mpe/simple_spread: {<<: *particles, n_timesteps: 2e7, n_epochs: 10, policy_kwargs: {activation_fn: Tanh}}

football/academy_3_vs_1_with_keeper: &football
  n_timesteps: 25e6
  n_envs: 50
  env_kwargs: {representation: simple115v2, rewards: "scoring,checkpoints"}
  action_masks: false
  share_reward: true
  n_steps: 200
  batch_size: 5000
  eval_freq: 4e5
  eval_episodes: 100
  n_eval_envs: 10
football/academy_pass_and_shoot_with_keeper: *football
football/academy_run_pass_and_shoot_with_keeper: *football
football/academy_counterattack_easy: *football
football/academy_counterattack_hard: &long {<<: *football, n_timesteps: 5e7, n_steps: 1000, batch_size: 25000}
football/academy_corner: *long
