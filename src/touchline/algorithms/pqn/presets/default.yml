# The values of Gallici et al. (2025), from purejaxql (Apache 2.0, github.com/mttga/purejaxql). Its classic-control
# runs scale rewards by 0.1; here they are normalised.

default:
  n_timesteps: 5e5
  n_envs: 32
  normalize: {norm_obs: false}
  learning_rate: lin_1e-4
  n_steps: 64
  n_epochs: 4
  q_lambda: 0.95
  exploration_fraction: 0.2
  exploration_final_eps: 0.2
  policy_kwargs: {net_arch: [256, 256]}

atari:
  n_timesteps: 5e7
  env_wrapper: touchline.envs.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  n_envs: 128
  eval_freq: 1e6
