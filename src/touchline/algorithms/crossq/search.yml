learning_rate: {low: 1e-4, high: 3e-3, log: true}
batch_size: [128, 256, 512]
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
policy_delay: [1, 2, 3]
policy_kwargs.net_arch: [[64, 64], [256, 256], {pi: [256, 256], qf: [1024, 1024]}]
