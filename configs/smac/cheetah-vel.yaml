model:
  learner:
    hidden_sizes: [256, 256]
    learning_rate: 1e-3
    decay_updates: 100000
    discount: 0.95
    reward_scale: 1
    target_rate: 0.01
    advantage_scale: 1
  offline_updates: 20000
  encoder_learning_rate: 1e-3
  online_encoder_rate: 1e-3
  online_q_weight: default
data:
  rows_per_task: 16
  context_size: 64
  updates_per_round: 500
  tasks_per_round: 10
  extra_episodes: 1
  buffer_rows: 50000
  consecutive_contexts: default
  tasks_per_batch: default
  posterior_episodes: default
trainer: {max_steps: 100000, log_every_n_steps: 250}
evaluation: {interval: 10000, tasks: 20, repeats: 1, episodes: default}
