learning_rate: {low: 2e-5, high: 5e-3, log: true}
batch_size: [32, 64, 128, 256]
gamma: [0.95, 0.98, 0.99, 0.997]
n_steps: [1, 3, 5]
target_update_interval: {low: 100, high: 32_000, log: true}
munchausen_temperature: {low: 0.003, high: 0.1, log: true}
exploration_fraction: {low: 0.01, high: 0.2}
policy_kwargs.noisy_std: {low: 0.1, high: 0.8}
