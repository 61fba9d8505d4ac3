model:
  encoder: {class_path: lit_metarl.nn.MeanEncoder, latent_size: 4, hidden_sizes: [128, 128], initialisation: fan_in}
  encoder_learning_rate: 1e-3
  encoder_updates: 1500
  learner:
    hidden_sizes: [128, 128]
    learning_rate: 2e-3
    decay_updates: 10000
    discount: 0.9
    reward_scale: 1
    target_rate: 0.02
    cloning_weight: 100
  next_observation_in_context: default
data: {task_list: focal, task_count: 50, steps: last, rows_per_task: 8, context_size: 64}
trainer: {max_steps: 10000}
evaluation: {interval: 2000, repeats: 1, episodes: default}
