model: {hidden_sizes: [128, 128], discounts: [0.9], learning_rate: 1e-3, gradient_steps: 100, steps_per_trial: 64}
trainer: {max_steps: 400}
evaluation: {interval: 40}
