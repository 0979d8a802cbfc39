learning_rate: {low: 1e-4, high: 5e-3, log: true}
n_steps: [128, 256, 512, 1024, 2048, 4096]
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
gae_lambda: {low: 0.8, high: 1}
target_kl: {low: 0.002, high: 0.1, log: true}
cg_damping: {low: 1e-3, high: 0.3, log: true}
cg_max_steps: [10, 15, 25]
n_critic_updates: [5, 10, 20, 30]
policy_kwargs.net_arch: [[64], [64, 64], [256, 256]]
policy_kwargs.activation_fn: [Tanh, ReLU]
