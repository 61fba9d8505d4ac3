model:
  dynamics:
    hidden_sizes: [128, 128, 128, 128]
    beta: 0.5
    weight_decay: 2e-5
    batch_size: default
    patience: 2
    most_batches: 400
  learner:
    hidden_sizes: [128, 128]
    learning_rate: 1.3e-3
    decay_updates: 150000
    target_entropy: -0.333
    discount: default
data:
  rollout_steps: 8
  updates_per_rollout: 16
  warm_up_steps: 2000
  refit_steps: 496
  model_starts: 15000
  schedule: [2000, 42000, 1, 10]
  retained_fits: 3
trainer: {max_steps: 116000, log_every_n_steps: 500}
evaluation: {interval: 4000}
