learning_rate: {low: 1e-5, high: 3e-3, log: true}
n_steps: [5, 8, 16, 32, 64, 128]
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
gae_lambda: {low: 0.8, high: 1}
ent_coef: {low: 1e-6, high: 0.05, log: true}
max_grad_norm: {low: 0.3, high: 5, log: true}
policy_kwargs.net_arch: [[64], [64, 64], [256, 256]]
policy_kwargs.activation_fn: [Tanh, ReLU]
