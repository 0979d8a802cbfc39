# Settings for drqn. docs/team-values.md has the scores.

default:  # not tuned
  n_timesteps: 1e6
  n_envs: 8
  train_freq: 8
  learning_starts: 2000
  burn_in: 8
  td_lambda: 0.6

# CartPole without its velocities, which the GRU has to work out.
CartPoleNoVel-v1:
  n_timesteps: 6e4
  n_envs: 16
  normalize: true
  policy_kwargs: {net_arch: [32], gru_hidden_size: 32, last_action: true, dueling: true}
  learning_rate: lin_2e-3
  gamma: 0.98
  td_lambda: 0.7
  sequence_length: 8
  burn_in: 2
  buffer_size: 6e4
  learning_starts: 1000
  train_freq: 4
  gradient_steps: 8
  target_update_interval: 50
  exploration_fraction: 0.2
  exploration_final_eps: 0.03
  eval_freq: 3e4
  eval_episodes: 20
  n_eval_envs: 20
