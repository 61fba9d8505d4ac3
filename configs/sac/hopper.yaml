# The learner and the number of steps of MBPO in this family, with one update per step.
model:
  learner:
    hidden_sizes: [128, 128]
    learning_rate: 1.5e-3
    target_rate: 0.02
    temperature: 0.2
    target_entropy: -0.333
    decay_updates: default
    discount: default
data: {rollout_steps: 4, updates_per_rollout: 4, warm_up_steps: 2000, tasks_per_batch: default, rows_per_task: default}
trainer: {max_steps: 38000, log_every_n_steps: 250}
evaluation: {interval: 1900, splits: [train]}
