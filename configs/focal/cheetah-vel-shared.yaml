model:
  encoder_updates: 2000
  pretraining_updates: 2000
  learner:
    class_path: lit_metarl.learners.TD3BC
    hidden_sizes: [128, 128]
    learning_rate: 2e-3
    decay_updates: 6000
    discount: 0.9
    target_rate: 0.05
    q_weight: 0.1
    action_noise: 0.3
data: {steps: last, rows_per_task: 8, context_size: 64, consecutive_contexts: true}
trainer: {max_steps: 8000}
evaluation: {protocols: [offline], interval: 4000, splits: [val, test], episodes: 2}
