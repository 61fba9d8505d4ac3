model:
  state_weight: 0
  encoder_updates: 3000
  pretraining_updates: 3000
  learner: {decay_updates: 4000, discount: 0.7, target_rate: 0.1, q_weight: 30, action_noise: 1}
data: {consecutive_contexts: true}
trainer: {max_steps: 7000}
evaluation: {protocols: [offline, non_prior], interval: 2000, splits: [val, test], episodes: 2, context_rows: 200}
