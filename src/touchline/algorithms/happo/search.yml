# Each agent's change scales the next one's advantages, so few epochs and a small clip range suit.
learning_rate: {low: 1e-4, high: 3e-3, log: true}
n_steps: [25, 50, 100, 200, 400]
n_epochs: [3, 5, 10, 15]
gamma: [0.95, 0.98, 0.99, 0.995]
gae_lambda: {low: 0.8, high: 1}
clip_range: {low: 0.05, high: 0.3}
ent_coef: {low: 1e-4, high: 0.05, log: true}
policy_kwargs.net_arch: [[64, 64], [128, 128]]
policy_kwargs.activation_fn: [Tanh, ReLU]
