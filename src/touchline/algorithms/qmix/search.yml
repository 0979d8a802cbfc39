learning_rate: {low: 1e-4, high: 3e-3, log: true}
batch_size: [16, 32, 64, 128]
gamma: [0.9, 0.95, 0.98, 0.99]
td_lambda: [0, 0.3, 0.6, 0.9]
target_update_interval: {low: 10, high: 1000, log: true}
exploration_fraction: {low: 0.02, high: 0.5}
exploration_final_eps: {low: 0.01, high: 0.2}
policy_kwargs.net_arch: [[64], [64, 64], [128, 128]]
