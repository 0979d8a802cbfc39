learning_rate: {low: 1e-4, high: 5e-3, log: true}
critic_learning_rate: {low: 1e-4, high: 5e-3, log: true}
batch_size: [128, 256, 512, 1024]
gamma: [0.9, 0.95, 0.98, 0.99]
tau: {low: 0.002, high: 0.05, log: true}
other_actions: [replayed, current]
policy_kwargs.net_arch: [[64, 64], [128, 128], [256, 256]]
