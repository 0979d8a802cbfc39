# Settings for mat, chosen for quick learning on a CPU.

default:
  n_timesteps: 1e6
  n_envs: 8
  learning_rate: lin_7e-4
  n_steps: 128
  batch_size: 256
  n_epochs: 5

# Particles. Only simple_spread has been run to the end. A narrow network with ReLU costs a fraction of the usual one.

mpe/simple_spread: &particles
  n_timesteps: 3e6
  n_envs: 128
  normalize: {norm_reward: false}
  policy_kwargs: {width: 32, activation_fn: ReLU, input_layer_norm: false}
  learning_rate: lin_2.5e-3
  n_steps: 25
  batch_size: 400
  n_epochs: 3
  gamma: 0.85
  gae_lambda: 0.8
  eval_freq: 4e5
  eval_episodes: 200
  n_eval_envs: 200
mpe/simple_reference: {<<: *particles, n_timesteps: 1e6}

# The env of mappo's preset, with the clip range and the limit on the gradient that Wen et al. (2022) use for football.
# It has not been run to the end.
football:
  n_timesteps: 5e6
  n_envs: 8
  env_kwargs: {rewards: "scoring,progress"}
  normalize: {norm_reward: false, clip_obs: 5}
  policy_kwargs: {input_layer_norm: false}
  n_steps: 256
  batch_size: 1024
  n_epochs: 10
  clip_range: 0.05
  max_grad_norm: 0.5
  eval_freq: 2e5
  eval_episodes: 100
  n_eval_envs: 2
