# A good score in the least time on a CPU. docs/fast.md has the scores.

# Any Atari game, in minutes. docs/atari.md gives the reasons for these values.
atari:
  n_timesteps: 7.5e5
  n_envs: 16
  env_wrapper:
    - touchline.envs.AtariWrapper: {screen_size: 42}
  normalize: {norm_reward: false, epsilon: 16, clip_obs: 15}
  frame_stack: 4
  policy: CnnPolicy
  policy_kwargs:
    features_extractor_class: SmallCNN
  learning_rate: lin_1e-3_1e-4
  n_steps: 32
  batch_size: 128
  n_epochs: 3
  learn_while_collecting: true
  gamma: 0.98
  gae_lambda: 0.8
  normalize_advantage: rollout
  ent_coef: cos_0.01_0.001
  log_barrier_coef: cos_0.005
  vf_coef: 3
  eval_freq: 1e6
  eval_episodes: 10
  n_eval_envs: 10

# Classic control. Every entry makes 1,000 updates or more, so that `--compile auto` compiles it.

CartPole-v1: &cartpole
  n_timesteps: 5e4
  n_envs: 32
  normalize_values: true
  policy_kwargs: &relu {activation_fn: ReLU}
  learning_rate: lin_2e-3
  n_steps: 32
  batch_size: 256
  n_epochs: 8
  gamma: 0.98
  <<: &few_evaluations {eval_freq: 1e5, eval_episodes: 10, n_eval_envs: 10}
CartPole-v0: *cartpole

# With ReLU in place of the default tanh, a seed can stop swinging before it has found the goal.
Acrobot-v1: &acrobot
  <<: *few_evaluations
  n_timesteps: 4e5
  n_envs: 32
  normalize: true
  learning_rate: lin_3e-3
  n_steps: 64
  batch_size: 256
  n_epochs: 5
  gae_lambda: 0.9
  ent_coef: lin_0.02

MountainCar-v0:
  <<: *acrobot
  n_timesteps: 3.5e5
  policy_kwargs: *relu
  n_steps: 128
  gae_lambda: 0.92
  ent_coef: lin_0.04

# These are the default preset's values, which are quick already.
MountainCarContinuous-v0:
  <<: *few_evaluations
  n_timesteps: 2e5
  n_envs: 16
  normalize: true
  learning_rate: lin_1e-3
  n_steps: 256
  batch_size: 256
  gamma: 0.9999
  gae_lambda: 0.98
  policy_kwargs: {log_std_init: 0.5}

# All episodes end together, so a rollout is a whole one. A shorter one might hold no swing-up.
Pendulum-v1:
  <<: *few_evaluations
  n_timesteps: 1e5
  n_envs: 10
  normalize: {norm_obs: false}
  policy_kwargs: *relu
  learning_rate: lin_3e-3
  n_steps: 200
  batch_size: 250
  n_epochs: 8
  gamma: 0.95
  gae_lambda: 0.8
  clip_range: lin_0.3_0.05

# Box2D

LunarLander-v3: &lander
  <<: *few_evaluations
  n_timesteps: 2e5
  n_envs: 32
  normalize: true
  learning_rate: lin_3e-3
  n_steps: 64
  batch_size: 256
  n_epochs: 8
  gamma: 0.995
  ent_coef: lin_0.01
LunarLanderContinuous-v3: *lander

# A fall costs 100. That is clipped, so that standing still is less of a trap.
BipedalWalker-v3:
  <<: *few_evaluations
  n_timesteps: 8e5
  n_envs: 16
  normalize: {clip_reward: 2}
  policy_kwargs: {log_std_init: -0.5}
  learning_rate: lin_1e-3
  n_steps: 128
  batch_size: 256
  n_epochs: 8
  gae_lambda: 0.92
  max_grad_norm: 1
  eval_freq: 8e5

# MuJoCo. The values were tuned on v4, and v5 borrows them.

Walker2d-v4: &mujoco
  <<: *few_evaluations
  n_timesteps: 1e6
  n_envs: 16
  normalize: true
  policy_kwargs: {log_std_init: -0.5}
  learning_rate: lin_6e-4
  n_steps: 256
  batch_size: 256
  n_epochs: 10
  max_grad_norm: 1
  eval_freq: 5e5
Walker2d-v5: *mujoco

Hopper-v4: &hopper
  <<: *mujoco
  n_timesteps: 5e5
  policy_kwargs: {log_std_init: -0.3, net_arch: {pi: [64, 64], vf: [128, 128]}}
  learning_rate: lin_1e-3
  n_steps: 128
  batch_size: 128
  n_epochs: 8
  gamma: 0.993
  gae_lambda: 0.97
  ent_coef: 0.005
Hopper-v5: *hopper

# A robot that cannot fall needs only a short horizon.
HalfCheetah-v4: &cheetah
  <<: *mujoco
  n_timesteps: 1.2e6
  n_envs: 32
  policy_kwargs: {log_std_init: -1, activation_fn: ReLU, net_arch: [128, 128]}
  learning_rate: lin_1e-3
  n_steps: 64
  batch_size: 512
  n_epochs: 8
  gamma: 0.98
  gae_lambda: 0.9
  eval_freq: 6e5
HalfCheetah-v5: *cheetah

# These borrow the values of a like robot, and are not tuned.
Ant-v4: *cheetah
Ant-v5: *cheetah
Pusher-v5: *cheetah
Reacher-v4: &reacher {<<: *cheetah, n_timesteps: 4e5}
Reacher-v5: *reacher
InvertedPendulum-v4: &pole {<<: *hopper, n_timesteps: 1.5e5}
InvertedPendulum-v5: *pole
InvertedDoublePendulum-v4: *hopper
InvertedDoublePendulum-v5: *hopper
Humanoid-v4: &humanoid {<<: *cheetah, n_timesteps: 5e6, learning_rate: lin_3e-4}
Humanoid-v5: *humanoid
HumanoidStandup-v4: *humanoid
HumanoidStandup-v5: *humanoid
# Its strokes pay off only much later, which is also why the Zoo's entry has this gamma.
Swimmer-v4: &swimmer {<<: *mujoco, n_envs: 4, n_steps: 1024, gamma: 0.9999, gae_lambda: 0.98}
Swimmer-v5: *swimmer
