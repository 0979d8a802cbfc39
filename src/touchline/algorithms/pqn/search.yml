learning_rate: {low: 5e-5, high: 5e-3, log: true}
n_steps: [8, 16, 32, 64, 128]
batch_size: [32, 64, 128, 256]
n_epochs: [1, 2, 4, 8]
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
q_lambda: {low: 0.3, high: 0.95}
exploration_fraction: {low: 0.05, high: 0.5}
exploration_final_eps: {low: 0, high: 0.2}
policy_kwargs.net_arch: [[64, 64], [256, 256]]
