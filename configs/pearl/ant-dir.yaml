extends: cheetah-vel
model:
  encoder: {hidden_sizes: [128, 128]}
  learner: {learning_rate: 1e-3, decay_updates: 500000, discount: 0.98, hidden_sizes: default}
  decay_updates: 500000
trainer: {max_steps: 500000}
evaluation: {interval: 50000}
