# Settings for drqn. docs/team-values.md has the scores.

default:  # not tuned
  n_timesteps: 1e6
  n_envs: 8
  train_freq: 8
  learning_starts: 2000
  burn_in: 8
  td_lambda: 0.6
