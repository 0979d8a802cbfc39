CartPole-v1:
  n_timesteps: 128
  n_envs: 2
  n_steps: 16
  batch_size: 16
  n_epochs: 2
  learning_rate: lin_1e-2
  policy_kwargs: dict(net_arch=[4])
  eval_freq: 64
  eval_episodes: 2
  callback: released.toys.Witness
