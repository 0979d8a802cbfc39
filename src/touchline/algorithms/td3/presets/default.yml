# For td3 and ddpg.
# Unless an entry says otherwise, these values are those that RL Baselines3 Zoo 2.9.2 tuned (MIT licence,
# github.com/DLR-RM/rl-baselines3-zoo).

default: &noisy
  n_timesteps: 1e6
  noise_type: normal
  noise_std: 0.1

Pendulum-v1: &pendulum
  <<: *noisy
  n_timesteps: 2e4
  buffer_size: 2e5
  learning_starts: 1e4
  gamma: 0.98
LunarLanderContinuous-v3: {<<: *pendulum, n_timesteps: 3e5}
BipedalWalker-v3: {<<: *pendulum, n_timesteps: 1e6}

MountainCarContinuous-v0:
  n_timesteps: 3e5
  noise_type: ornstein-uhlenbeck
  noise_std: 0.5

# MuJoCo. The values were tuned on earlier versions of the envs, and serve v4 and v5 alike.

HalfCheetah-v4: &mujoco
  <<: *noisy
  n_timesteps: 1e6
  learning_starts: 1e4
HalfCheetah-v5: *mujoco
Ant-v4: *mujoco
Ant-v5: *mujoco
Walker2d-v4: *mujoco
Walker2d-v5: *mujoco
Hopper-v4: *mujoco
Hopper-v5: *mujoco
Humanoid-v4: {<<: *mujoco, n_timesteps: 2e6}
Humanoid-v5: {<<: *mujoco, n_timesteps: 2e6}
Swimmer-v4: {<<: *mujoco, gamma: 0.9999}
Swimmer-v5: {<<: *mujoco, gamma: 0.9999}
