# What AMAGO has with a simulator and from logs alike. docs/methods/amago.md explains it.
model:
  encoder:
    class_path: lit_metarl.nn.TrialEncoder
    sequence: {class_path: lit_metarl.nn.LSTM, hidden_size: $width}
    latent_size: 12
    action_embedding: null
    observation_embedding: null
    reward_embedding: 8
    change_embedding: 16
    token_sizes: $widths
  discounts: $trial_discounts
  hidden_sizes: $widths
  critics: 2
  target_rate: 0.05
  learning_rate: 3e-3
  decay_updates: $updates
  steps_per_trial: $learned_steps
trainer: {max_steps: $updates}
evaluation: {interval: $updates_between_scores, splits: [val], repeats: $repeats}
latents: {interval: null}
