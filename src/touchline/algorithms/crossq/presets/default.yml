# These values are those that RL Baselines3 Zoo 2.9.2 has (MIT licence, github.com/DLR-RM/rl-baselines3-zoo).

default:
  n_timesteps: 1e6

Pendulum-v1:
  n_timesteps: 2e4
  policy_delay: 2
  policy_kwargs: {net_arch: [256, 256]}

MountainCarContinuous-v0:
  n_timesteps: 5e4
  learning_rate: 7e-4
  buffer_size: 5e4
  train_freq: 32
  gradient_steps: 32
  gamma: 0.9999
  policy_delay: 2
  use_sde: true
  policy_kwargs: {use_expln: true, log_std_init: -1, net_arch: [64, 64]}

LunarLanderContinuous-v3: {n_timesteps: 2e5, learning_starts: 1e4}
BipedalWalker-v3: {n_timesteps: 2e5, learning_starts: 1e4, buffer_size: 3e5, gamma: 0.98}

# MuJoCo, with the paper's critics. They are meant for a GPU.

HalfCheetah-v5: &mujoco
  n_timesteps: 5e6
  learning_starts: 5000
  policy_kwargs: {net_arch: {pi: [256, 256], qf: [2048, 2048]}}
Ant-v5: *mujoco
Walker2d-v5: *mujoco
Hopper-v5: *mujoco
Humanoid-v5: *mujoco
HumanoidStandup-v5: *mujoco
Swimmer-v5: {<<: *mujoco, gamma: 0.999}
