# An oracle: it is told the speed.
model:
  learner:
    learning_rate: 1e-3
    decay_updates: 100000
    discount: 0.95
    target_rate: 0.01
    temperature: 0.1
    hidden_sizes: default
data: {task_count: 50, updates_per_rollout: 16, warm_up_steps: 20000}
trainer: {max_steps: 100000, log_every_n_steps: 200}
evaluation: {interval: 5000, tasks: default}
