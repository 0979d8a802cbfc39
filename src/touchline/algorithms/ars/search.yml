learning_rate: {low: 0.003, high: 0.1, log: true}
delta_std: {low: 0.005, high: 0.3, log: true}
# No n_top is above any n_delta.
n_delta: [4, 8, 16, 32]
n_top: [1, 2, 4]
zero_policy: [true, false]
