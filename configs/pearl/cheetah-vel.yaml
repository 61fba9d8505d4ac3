model:
  encoder: {latent_size: 3}
  learner:
    hidden_sizes: [128, 128]
    learning_rate: 2e-3
    decay_updates: 50000
    discount: 0.95
    target_rate: 0.01
    temperature: 0.1
  kl_weight: 0.01
  encoder_learning_rate: 1e-3
  decay_updates: 50000
  standardise: true
  next_observation_in_context: default
data:
  task_count: 100
  warm_up_episodes: 2
  updates_per_round: 500
  tasks_per_round: 12
  extra_episodes: 1
  buffer_rows: 20000
  rows_per_task: 16
  posterior_episodes: default
  tasks_per_batch: default
trainer: {max_steps: 50000, log_every_n_steps: 250}
evaluation: {interval: 5000, prior_episodes: 2, episodes: default}
