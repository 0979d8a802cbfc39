learning_rate: {low: 2e-5, high: 5e-3, log: true}
batch_size: [32, 64, 128, 256]
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
target_update_interval: {low: 10, high: 10_000, log: true}
exploration_fraction: {low: 0.01, high: 0.5}
exploration_final_eps: {low: 0, high: 0.2}
policy_kwargs.net_arch: [[64, 64], [256, 256]]
policy_kwargs.n_quantiles: [10, 25, 50, 100]
