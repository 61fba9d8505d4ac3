model:
  dynamics: {hidden_sizes: [128, 128, 128], batch_size: default, learning_rate: default, patience: 2}
  learner: {hidden_sizes: [128, 128], learning_rate: 1.5e-3, target_entropy: -0.333, discount: default}
data:
  rollout_steps: 8
  updates_per_rollout: 24
  warm_up_steps: 2000
  refit_steps: 1000
  model_starts: 40000
  schedule: [2000, 52000, 1, 6]
  retained_fits: 2
trainer: {max_steps: 174000, log_every_n_steps: 750}
evaluation: {interval: 8700}
