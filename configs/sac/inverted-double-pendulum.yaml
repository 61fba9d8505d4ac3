extends: hopper
model: {learner: {hidden_sizes: [64, 64], learning_rate: 2e-3, discount: 0.98, target_entropy: -0.5}}
data: {warm_up_steps: 500}
trainer: {max_steps: 19500, log_every_n_steps: default}
evaluation: {interval: 1950}
