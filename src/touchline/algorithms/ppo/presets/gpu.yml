# Atari at 84x84 in batches that are large enough for a GPU, with about 16 cores for the envs. It is untuned.

atari:
  n_timesteps: 1e7
  n_envs: 128
  env_wrapper:
    - touchline.envs.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  precision: auto
  learning_rate: lin_5e-4
  n_steps: 32
  batch_size: 1024
  n_epochs: 4
  clip_range: 0.1
  ent_coef: 0.01
  eval_freq: 1e6
  eval_episodes: 16
  n_eval_envs: 16
