learning_rate: {low: 1e-3, high: 3e-2, log: true}
n_epochs: {low: 1, high: 3}
policy_kwargs.net_arch: [[3], [5]]
