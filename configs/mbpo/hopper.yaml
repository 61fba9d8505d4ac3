model:
  dynamics: {hidden_sizes: [128, 128, 128], most_batches: 1000}
  learner: {hidden_sizes: [128, 128], learning_rate: 1.5e-3, target_entropy: -0.333, discount: default}
data: {warm_up_steps: 2000, refit_steps: 500, model_starts: 50000, real_share: 0.5, retained_fits: 2}
trainer: {max_steps: 76000, log_every_n_steps: 250}
evaluation: {interval: 3800}
