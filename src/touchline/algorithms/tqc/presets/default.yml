# Unless an entry says otherwise, these values are those that RL Baselines3 Zoo 2.9.2 tuned (MIT licence,
# github.com/DLR-RM/rl-baselines3-zoo).

default:
  n_timesteps: 1e6

Pendulum-v1:
  n_timesteps: 2e4
  learning_rate: 1e-3

# This one is Touchline's own, and does without the Zoo's state-dependent exploration.
MountainCarContinuous-v0:
  n_timesteps: 1e5
  noise_type: ornstein-uhlenbeck
  noise_std: 0.5
  gamma: 0.9999
  policy_kwargs: {net_arch: [64, 64]}

LunarLanderContinuous-v3:
  n_timesteps: 5e5
  learning_rate: lin_7.3e-4
  learning_starts: 1e4
  tau: 0.01
  policy_kwargs: {net_arch: [400, 300]}

# MuJoCo. The values were tuned on earlier versions of the envs, and serve v4 and v5 alike.

HalfCheetah-v4: &mujoco
  n_timesteps: 1e6
  learning_starts: 1e4
HalfCheetah-v5: *mujoco
Ant-v4: *mujoco
Ant-v5: *mujoco
Walker2d-v4: *mujoco
Walker2d-v5: *mujoco
Hopper-v4: {<<: *mujoco, top_quantiles_to_drop_per_net: 5}
Hopper-v5: {<<: *mujoco, top_quantiles_to_drop_per_net: 5}
Humanoid-v4: {<<: *mujoco, n_timesteps: 2e6}
Humanoid-v5: {<<: *mujoco, n_timesteps: 2e6}
Swimmer-v4: {<<: *mujoco, gamma: 0.999}
Swimmer-v5: {<<: *mujoco, gamma: 0.999}
