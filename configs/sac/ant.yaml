extends: hopper
model: {learner: {learning_rate: 5e-4, target_rate: 0.01, target_entropy: -0.5, hidden_sizes: default}}
data: {warm_up_steps: default}
trainer: {max_steps: 195000}
evaluation: {interval: 19500}
