model:
  dynamics: {members: default, elites: default, hidden_sizes: default, learning_rate: default, batch_size: default}
  learner: {learning_rate: 5e-4, target_rate: 0.01, target_entropy: -0.5, hidden_sizes: default, discount: default}
data:
  updates_per_rollout: 20
  model_starts: 50000
  schedule: [2000, 200000, 1, 5]
  warm_up_steps: default
  refit_steps: 1000
trainer: {max_steps: 975000, log_every_n_steps: 250}
evaluation: {interval: 97500}
