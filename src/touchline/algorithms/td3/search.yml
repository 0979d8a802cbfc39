learning_rate: {low: 5e-5, high: 3e-3, log: true}
batch_size: [64, 128, 256, 512]
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
tau: {low: 0.001, high: 0.08, log: true}
policy_kwargs.net_arch: [[64, 64], [256, 256], [400, 300]]
noise_type: [normal, ornstein-uhlenbeck]
noise_std: {low: 0.02, high: 0.6, log: true}
