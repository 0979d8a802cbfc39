learning_rate: {low: 2e-5, high: 5e-3, log: true}
batch_size: [32, 64, 128, 256]
gamma: [0.9, 0.95, 0.98, 0.99, 0.995]
n_steps: [1, 3, 5, 10]
target_update_interval: {low: 100, high: 10_000, log: true}
prioritized_replay_alpha: {low: 0.2, high: 0.7}
policy_kwargs.noisy_std: {low: 0.1, high: 0.8}
