# The settings of behaviour cloning, whose steps are updates. Each entry has the discount, the
# normalisation and the network of PPO's entry, so that PPO goes on from a clone as it was tuned.

default: &plain
  n_timesteps: 1e4

atari:
  n_timesteps: 5e4
  env_wrapper: touchline.envs.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  learning_rate: lin_2.5e-4
  eval_freq: 1e4

# Classic control

CartPole-v1: &cartpole
  n_timesteps: 2000
  gamma: 0.98
CartPole-v0: *cartpole

Acrobot-v1: &normalised
  <<: *plain
  normalize: true
MountainCar-v0: *normalised

Pendulum-v1: {<<: *plain, gamma: 0.9}
MountainCarContinuous-v0: {<<: *normalised, gamma: 0.9999, policy_kwargs: {log_std_init: 0.5}}

# Box2D

LunarLander-v3: &lander {<<: *plain, gamma: 0.999}
LunarLanderContinuous-v3: *lander
BipedalWalker-v3: {<<: *normalised, gamma: 0.999}

# MuJoCo

Ant-v4: &mujoco
  n_timesteps: 3e4
  normalize: true
  learning_rate: lin_1e-3
  eval_freq: 5000
Ant-v5: *mujoco
Pusher-v5: *mujoco
Walker2d-v4: *mujoco
Walker2d-v5: *mujoco

HalfCheetah-v4: &cheetah
  <<: *mujoco
  gamma: 0.98
  policy_kwargs: &wide {net_arch: [256, 256], activation_fn: ReLU, ortho_init: false, log_std_init: -2}
HalfCheetah-v5: *cheetah

Hopper-v4: &hopper {<<: *mujoco, gamma: 0.999, policy_kwargs: *wide}
Hopper-v5: *hopper

Swimmer-v4: &swimmer {<<: *mujoco, gamma: 0.9999}
Swimmer-v5: *swimmer

Humanoid-v4: &humanoid {<<: *mujoco, gamma: 0.95, policy_kwargs: *wide}
Humanoid-v5: *humanoid

HumanoidStandup-v4: &standup {<<: *mujoco, policy_kwargs: *wide}
HumanoidStandup-v5: *standup

InvertedPendulum-v4: &pendulum {<<: *mujoco, gamma: 0.999}
InvertedPendulum-v5: *pendulum

InvertedDoublePendulum-v4: &double_pendulum {<<: *mujoco, gamma: 0.98}
InvertedDoublePendulum-v5: *double_pendulum

Reacher-v4: &reacher {<<: *mujoco, gamma: 0.9}
Reacher-v5: *reacher
