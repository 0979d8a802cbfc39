# Settings for happo, chosen for quick learning on a CPU.

default:
  n_timesteps: 1e6
  n_envs: 8
  learning_rate: lin_7e-4
  n_steps: 128
  batch_size: 256

# Particles. Only simple_spread has been run to the end.

mpe/simple_spread: &particles
  n_timesteps: 3e6
  n_envs: 128
  policy_kwargs: {net_arch: [64, 64]}
  learning_rate: lin_1.5e-3
  n_steps: 25
  batch_size: 800
  gamma: 0.95
  gae_lambda: 0.9
  eval_freq: 4e5
  eval_episodes: 200
  n_eval_envs: 200
mpe/simple_reference: {<<: *particles, n_timesteps: 1e6}
mpe/simple_speaker_listener: {<<: *particles, n_timesteps: 5e5}

# mappo's values, for which docs/football.md gives the reasons. It has not been run to the end.
football:
  n_timesteps: 5e6
  n_envs: 8
  env_kwargs: {rewards: "scoring,progress"}
  normalize: {norm_reward: false, clip_obs: 5}
  policy_kwargs: {input_layer_norm: false}
  learning_rate: lin_1e-3_1e-4
  n_steps: 256
  batch_size: 512
  gae_lambda: 0.9
  ent_coef: lin_0.01_0.002
  eval_freq: 2e5
  eval_episodes: 100
  n_eval_envs: 2
