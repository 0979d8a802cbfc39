# Settings for mappo, rmappo and ippo, chosen for quick learning on a CPU. They were tuned with mappo.

default:
  n_timesteps: 1e6
  n_envs: 8
  learning_rate: lin_7e-4
  n_steps: 128
  batch_size: 256
  n_epochs: 5

# Particles

mpe/simple_spread: &particles
  n_timesteps: 3e6
  n_envs: 128
  share_reward: all
  learning_rate: lin_1.5e-3
  n_steps: 25
  batch_size: 800
  n_epochs: 5
  gamma: 0.95
  gae_lambda: 0.9
  eval_freq: 4e5
  eval_episodes: 200
  n_eval_envs: 200
mpe/simple_reference: {<<: *particles, n_timesteps: 1e6}
mpe/simple_speaker_listener: {<<: *particles, n_timesteps: 5e5}

pettingzoo/mpe2.simple_spread_v4: &spread {<<: *particles, n_eval_envs: 8}
pettingzoo/mpe2.simple_reference_v3: &reference {<<: *particles, n_timesteps: 1e6, n_eval_envs: 8}
pettingzoo/mpe2.simple_speaker_listener_v4: &speaker {<<: *particles, n_timesteps: 5e5, n_eval_envs: 8}
pettingzoo/mpe/simple_spread-v4: *spread
pettingzoo/mpe/simple_reference-v3: *reference
pettingzoo/mpe/simple_speaker_listener-v4: *speaker

# Games with two sides, for `opponents` and `self_play`.

pettingzoo/classic/rps-v2:
  n_timesteps: 1e4
  n_envs: 8
  learning_rate: 2e-3
  n_steps: 30
  batch_size: 120
  n_epochs: 4
  gamma: 0.5

pettingzoo/mpe/simple_tag-v4:
  n_timesteps: 2e5
  n_envs: 32
  share_reward: team
  learning_rate: lin_2e-3
  n_steps: 50
  batch_size: 200
  n_epochs: 5
  gamma: 0.9
  gae_lambda: 0.9
  eval_freq: 5e4
  eval_episodes: 40
  n_eval_envs: 10

# Turn-based games, for `self_play`. The entropy's weight starts high, so that rare lines are played
# too. It then falls, since a mistake shows only against an opponent that punishes it.
pettingzoo/classic/tictactoe-v3: &board_game
  n_timesteps: 4.5e5
  n_envs: 256
  policy_kwargs: {net_arch: [128, 128]}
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
# Tuned with ippo. Filters of 4x4 learn a line once for the whole board, and a short horizon puts the
# credit on the moves that decide a game. Many envs share each past version's forward pass.
pettingzoo/classic/connect_four-v3:
  <<: *board_game
  n_timesteps: 3.5e6
  policy_kwargs:
    features_extractor_class: SmallCNN
    features_extractor_kwargs: {channels: [128], kernels: [4], strides: [1], features_dim: 128}
    share_features_extractor: true
    input_layer_norm: false
    net_arch: []
  learning_rate: lin_2.5e-3
  gamma: 0.8
  gae_lambda: 0.8
  ent_coef: lin_0.15_0.04
  vf_coef: 0.3
  eval_freq: 7e5

# Sized to fit in memory, as each of 20 agents sees 457x120x3 pixels. It is not tuned.
pettingzoo/butterfly/pistonball-v6:
  n_timesteps: 1e6
  n_envs: 2
  learning_rate: lin_7e-4
  n_steps: 125
  batch_size: 16
  n_epochs: 5

# Level-based foraging, tuned on Foraging-8x8-2p-2f-coop-v3. Rewards are rare, so the entropy's weight is small.
lbforaging:
  n_timesteps: 6e5
  n_envs: 32
  share_reward: all
  normalize: {norm_reward: false}
  policy_kwargs: {net_arch: [128, 128], input_layer_norm: false}
  learning_rate: lin_1.3e-3_3e-4
  n_steps: 50
  batch_size: 400
  n_epochs: 4
  gamma: 0.97
  ent_coef: 0.003
  eval_freq: 1e5
  eval_episodes: 50
  n_eval_envs: 10

# The usual values of PPO on MuJoCo, with ids for agents that move different joints. It is not tuned.
mamujoco:
  n_timesteps: 1e6
  n_envs: 8
  share_reward: all
  agent_ids: true
  normalize: {norm_reward: false}
  policy_kwargs: {activation_fn: Tanh, layer_norm: false, input_layer_norm: false, log_std_init: -1}
  learning_rate: lin_5e-4
  n_steps: 256
  batch_size: 256
  n_epochs: 10
  ent_coef: 0

# Football. docs/football.md gives the reasons for these values.

football: &football  # any other scenario; not run
  n_timesteps: 5e6
  n_envs: 8
  env_kwargs: {rewards: "scoring,progress"}
  share_reward: true
  normalize: {norm_reward: false, clip_obs: 5}
  policy_kwargs: {net_arch: [128, 128], input_layer_norm: false}
  learning_rate: lin_1e-3_1e-4
  n_steps: 256
  batch_size: 512
  n_epochs: 6
  gae_lambda: 0.9
  ent_coef: lin_0.01_0.002
  eval_freq: 2e5
  eval_episodes: 100
  n_eval_envs: 2

football/academy_empty_goal_close:
  <<: *football
  n_timesteps: 3e4
  training_time_limit: 50
  n_steps: 64
  batch_size: 128

football/academy_3_vs_1_with_keeper: &near_the_goal
  <<: *football
  n_timesteps: 1e6
  training_time_limit: 80

# For self-play, whose evaluations also play the games of a rating.
football/1_vs_1_easy: {<<: *football, n_timesteps: 8e5, eval_freq: 1.6e5, eval_episodes: 10}

# The paper's other five scenarios. None of these has been run.
football/academy_pass_and_shoot_with_keeper: {<<: *near_the_goal, n_timesteps: 2e6}
football/academy_run_pass_and_shoot_with_keeper: {<<: *near_the_goal, n_timesteps: 2e6}
football/academy_corner: {<<: *football, training_time_limit: 120}
football/academy_counterattack_easy: {<<: *football, training_time_limit: 200}
football/academy_counterattack_hard: {<<: *football, training_time_limit: 200}
