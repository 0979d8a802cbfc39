# Settings for maddpg, chosen for quick learning on a CPU. docs/team-values.md has the scores.

default:  # not tuned
  n_timesteps: 1e6
  n_envs: 8
  policy_kwargs: {net_arch: {pi: [128, 128], qf: [256, 256]}}
  learning_rate: 5e-4
  learning_starts: 5000
  noise_std: 0.2

# Particles. Spread was tuned with continuous_actions, and the others are not tuned.

mpe/simple_spread: &particles
  n_timesteps: 4e5
  n_envs: 128
  share_reward: all
  normalize: {norm_obs: false}
  policy_kwargs: {net_arch: {pi: [64, 64], qf: [128, 128]}}
  learning_rate: lin_2e-3
  gamma: 0.85
  tau: 0.02
  noise_std: 0.4
  other_actions: current
  batch_size: 256
  buffer_size: 2e5
  learning_starts: 6400
  train_freq: 25
  gradient_steps: 100
  eval_freq: 1e5
  eval_episodes: 200
  n_eval_envs: 200
mpe/simple_reference: *particles
mpe/simple_speaker_listener: *particles
