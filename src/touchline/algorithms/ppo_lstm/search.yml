learning_rate: {low: 1e-5, high: 3e-3, log: true}
n_steps: [32, 64, 128, 256, 512, 1024, 2048]
batch_size: [64, 128, 256, 512]
n_epochs: [2, 5, 10, 20]
gamma: [0.9, 0.95, 0.98, 0.99, 0.995, 0.999]
gae_lambda: {low: 0.8, high: 1}
clip_range: {low: 0.1, high: 0.4}
ent_coef: {low: 1e-6, high: 0.05, log: true}
max_grad_norm: {low: 0.3, high: 5, log: true}
policy_kwargs.activation_fn: [Tanh, ReLU]
policy_kwargs.lstm_hidden_size: [32, 64, 128, 256]
