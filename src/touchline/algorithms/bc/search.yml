learning_rate: {low: 1e-4, high: 1e-2, log: true}
batch_size: [64, 128, 256, 512]
ent_coef: {low: 1e-4, high: 0.1, log: true}
policy_kwargs.net_arch: [[64], [64, 64], [256, 256]]
policy_kwargs.activation_fn: [Tanh, ReLU]
