# Settings for qmix, vdn and iql, chosen for quick learning on a CPU. docs/team-values.md has the scores.

default:  # not tuned
  n_timesteps: 1e6
  n_envs: 8
  train_freq: 32
  gradient_steps: 4
  learning_starts: 2000

# Particles. Spread was tuned with qmix, and the others are not tuned.

mpe/simple_spread: &particles
  n_timesteps: 8e5
  n_envs: 128
  share_reward: all
  normalize: {norm_obs: false}
  policy_kwargs: {net_arch: [128, 128], gru_hidden_size: null, dueling: true}
  learning_rate: lin_2e-3
  gamma: 0.85
  td_lambda: 0.6
  sequence_length: 5
  batch_size: 64
  buffer_size: 1e5
  train_freq: 25
  gradient_steps: 50
  target_update_interval: 50
  exploration_fraction: 0.3
  exploration_final_eps: 0.1
  eval_freq: 2e5
  eval_episodes: 200
  n_eval_envs: 200
mpe/simple_reference: *particles
mpe/simple_speaker_listener: *particles

# Level-based foraging, tuned with vdn on Foraging-8x8-2p-2f-coop-v3. The second food must be found by chance too, so
# exploration falls over the whole run. An eaten food is shown as (-1, -1, 0), and with normalised observations vdn
# takes far longer to go on to the other.
lbforaging:
  n_timesteps: 5e5
  n_envs: 64
  share_reward: all
  normalize: {norm_obs: false}
  policy_kwargs: {net_arch: [64, 64], gru_hidden_size: null, dueling: true, layer_norm: true}
  learning_rate: lin_2.5e-3_2e-4
  gamma: 0.9
  td_lambda: 0.5
  sequence_length: 5
  batch_size: 64
  buffer_size: 2e5
  learning_starts: 10_000
  train_freq: 10
  gradient_steps: 12
  target_update_interval: 50
  exploration_fraction: 1
  exploration_initial_eps: 0.55
  exploration_final_eps: 0.15
  eval_freq: 2.5e5
  eval_episodes: 100
  n_eval_envs: 20
