# General settings. docs/methods/amago.md explains them.
idea: RL², off-policy, for simulators that are slow
learns_from: replayed trials
takes: [tasks]
budget: 300
model:
  class_path: lit_metarl.methods.AMAGO
  encoder:
    class_path: lit_metarl.nn.TrialEncoder
    sequence: {class_path: lit_metarl.nn.LSTM, hidden_size: $width}
    latent_size: $embedding
    action_embedding: null
    observation_embedding: null
    reward_embedding: 8
    change_embedding: null
    token_sizes: $widths
  discounts: $trial_discounts
  hidden_sizes: $widths
  critics: 2
  target_rate: 0.05
  learning_rate: 2e-3
  decay_updates: $updates
  gradient_steps: 32
  trials_per_batch: $replayed_trials
  steps_per_trial: $learned_steps
  exploration_updates: $half_of_updates
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  episodes: $episodes
  environments: $replay_environments
  task_count: $task_count
  standardise: [observations, rewards, reward_mean, changes]
trainer: {max_steps: $updates, log_every_n_steps: 5}
evaluation: {interval: $updates_between_scores, splits: [val], repeats: $repeats}
latents: {interval: null}
