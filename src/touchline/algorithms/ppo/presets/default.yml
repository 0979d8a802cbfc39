# PPO's settings for each env. Unless an entry says otherwise, its values are those that RL Baselines3 Zoo 2.9.2
# tuned (MIT licence, github.com/DLR-RM/rl-baselines3-zoo).

default:
  n_timesteps: 1e6

atari:
  n_timesteps: 1e7
  n_envs: 8
  env_wrapper: touchline.envs.AtariWrapper
  frame_stack: 4
  policy: CnnPolicy
  learning_rate: lin_2.5e-4
  n_steps: 128
  batch_size: 256
  n_epochs: 4
  clip_range: lin_0.1
  ent_coef: 0.01

# Classic control

CartPole-v1: &cartpole
  n_timesteps: 1e5
  n_envs: 8
  learning_rate: lin_1e-3
  n_steps: 32
  batch_size: 256
  n_epochs: 20
  gamma: 0.98
  gae_lambda: 0.8
  clip_range: lin_0.2
CartPole-v0: *cartpole

Acrobot-v1:
  n_timesteps: 1e6
  n_envs: 16
  normalize: true
  n_steps: 256
  n_epochs: 4
  gae_lambda: 0.94

MountainCar-v0:
  n_timesteps: 1e6
  n_envs: 16
  normalize: true
  n_steps: 16
  n_epochs: 4
  gae_lambda: 0.98

# The next two are Touchline's own, and do without the Zoo's state-dependent exploration.
Pendulum-v1:
  n_timesteps: 2e5
  n_envs: 4
  learning_rate: lin_1e-3
  n_steps: 1024
  gamma: 0.9

MountainCarContinuous-v0:
  n_timesteps: 2e5
  n_envs: 16
  normalize: true
  learning_rate: lin_1e-3
  n_steps: 256
  batch_size: 256
  gamma: 0.9999
  gae_lambda: 0.98
  policy_kwargs: {log_std_init: 0.5}

# Box2D

LunarLander-v3: &lander
  n_timesteps: 1e6
  n_envs: 16
  n_steps: 1024
  n_epochs: 4
  gamma: 0.999
  gae_lambda: 0.98
  ent_coef: 0.01
LunarLanderContinuous-v3: *lander

BipedalWalker-v3:
  n_timesteps: 5e6
  n_envs: 32
  normalize: true
  gamma: 0.999
  clip_range: 0.18

# MuJoCo. The values were tuned on earlier versions of the envs, and serve v4 and v5 alike.

Ant-v4: &mujoco
  n_timesteps: 1e6
  normalize: true
Ant-v5: *mujoco
Pusher-v5: *mujoco

HalfCheetah-v4: &cheetah
  <<: *mujoco
  learning_rate: 2.0633e-5
  n_steps: 512
  n_epochs: 20
  gamma: 0.98
  gae_lambda: 0.92
  clip_range: 0.1
  ent_coef: 0.000401762
  vf_coef: 0.58096
  max_grad_norm: 0.8
  policy_kwargs: &wide {net_arch: [256, 256], activation_fn: ReLU, ortho_init: false, log_std_init: -2}
HalfCheetah-v5: *cheetah

Hopper-v4: &hopper
  <<: *mujoco
  learning_rate: 9.80828e-5
  n_steps: 512
  batch_size: 32
  n_epochs: 5
  gamma: 0.999
  gae_lambda: 0.99
  ent_coef: 0.00229519
  vf_coef: 0.835671
  max_grad_norm: 0.7
  policy_kwargs: *wide
Hopper-v5: *hopper

Walker2d-v4: &walker
  <<: *mujoco
  learning_rate: 5.05041e-5
  n_steps: 512
  batch_size: 32
  n_epochs: 20
  clip_range: 0.1
  ent_coef: 0.000585045
  vf_coef: 0.871923
  max_grad_norm: 1
Walker2d-v5: *walker

Swimmer-v4: &swimmer
  <<: *mujoco
  n_envs: 4
  learning_rate: 6e-4
  n_steps: 1024
  batch_size: 256
  gamma: 0.9999
  gae_lambda: 0.98
Swimmer-v5: *swimmer

Humanoid-v4: &humanoid
  <<: *mujoco
  n_timesteps: 1e7
  learning_rate: 3.56987e-5
  n_steps: 512
  batch_size: 256
  n_epochs: 5
  gamma: 0.95
  gae_lambda: 0.9
  clip_range: 0.3
  ent_coef: 0.00238306
  vf_coef: 0.431892
  max_grad_norm: 2
  policy_kwargs: *wide
Humanoid-v5: *humanoid

HumanoidStandup-v4: &standup
  <<: *mujoco
  n_timesteps: 1e7
  learning_rate: 2.55673e-5
  n_steps: 512
  batch_size: 32
  n_epochs: 20
  gae_lambda: 0.9
  clip_range: 0.3
  ent_coef: 3.62109e-6
  vf_coef: 0.430793
  max_grad_norm: 0.7
  policy_kwargs: *wide
HumanoidStandup-v5: *standup

InvertedPendulum-v4: &pendulum
  <<: *mujoco
  learning_rate: 0.000222425
  n_steps: 32
  n_epochs: 5
  gamma: 0.999
  gae_lambda: 0.9
  clip_range: 0.4
  ent_coef: 1.37976e-7
  vf_coef: 0.19816
  max_grad_norm: 0.3
InvertedPendulum-v5: *pendulum

InvertedDoublePendulum-v4: &double_pendulum
  <<: *mujoco
  learning_rate: 0.000155454
  n_steps: 128
  batch_size: 512
  gamma: 0.98
  gae_lambda: 0.8
  clip_range: 0.4
  ent_coef: 1.05057e-6
  vf_coef: 0.695929
InvertedDoublePendulum-v5: *double_pendulum

Reacher-v4: &reacher
  <<: *mujoco
  learning_rate: 0.000104019
  n_steps: 512
  batch_size: 32
  n_epochs: 5
  gamma: 0.9
  gae_lambda: 1.0
  clip_range: 0.3
  ent_coef: 7.52585e-8
  vf_coef: 0.950368
  max_grad_norm: 0.9
Reacher-v5: *reacher

# Turn-based games, for `self_play`. These are not the Zoo's: they follow mappo's, and are not tuned.
pettingzoo/classic/tictactoe-v3: &board_game
  n_timesteps: 4.5e5
  n_envs: 256
  policy_kwargs: {net_arch: [128, 128], activation_fn: ReLU}
  learning_rate: lin_3e-3
  n_steps: 16
  batch_size: 512
  n_epochs: 4
  gamma: 0.9
  gae_lambda: 0.4
  clip_range: 0.4
  ent_coef: lin_0.6_0.05
  eval_freq: 1e5
  eval_episodes: 100
  n_eval_envs: 20
pettingzoo/classic/connect_four-v3:
  <<: *board_game
  n_timesteps: 3.5e6
  policy_kwargs:
    features_extractor_class: SmallCNN
    features_extractor_kwargs: {channels: [128], kernels: [4], strides: [1], features_dim: 128}
  learning_rate: lin_2.5e-3
  gamma: 0.8
  gae_lambda: 0.8
  ent_coef: lin_0.15_0.04
  eval_freq: 7e5
