# General settings. docs/methods/pearl.md explains them.
idea: Explores by sampling from a posterior
learns_from: replay
takes: [tasks]
model:
  class_path: lit_metarl.methods.PEARL
  encoder: {class_path: lit_metarl.nn.ProductEncoder, latent_size: 6, hidden_sizes: [64, 64]}
  learner:
    class_path: lit_metarl.learners.SoftActorCritic
    hidden_sizes: [64, 64]
    learning_rate: 4e-3
    decay_updates: 18000
    discount: 0.5
    target_rate: 0.05
    temperature: 0.02
  kl_weight: 3e-4
  encoder_learning_rate: 3e-3
  decay_updates: 18000
  next_observation_in_context: true
data:
  class_path: lit_metarl.data.ContextReplayDataModule
  warm_up_episodes: 4
  updates_per_round: 150
  tasks_per_round: 70
  prior_episodes: 1
  posterior_episodes: 3
  extra_episodes: 0
  tasks_per_batch: 48
  rows_per_task: 6
  context_size: 32
trainer: {max_steps: 18000}
evaluation: {interval: 3000, episodes: 5, prior_episodes: 1}
latents: {interval: null}
general:
  budget: 16000
  model:
    encoder: {hidden_sizes: $widths}
    learner:
      hidden_sizes: $widths
      decay_updates: $updates
      discount: $discount
      temperature: 0.05
      target_entropy: -1.5
    decay_updates: $updates
    draws_per_episode: 5
  data:
    task_count: $replayed_tasks
    tasks_per_round: $tasks_per_round
    warm_up_episodes: 1
    posterior_episodes: default
    extra_episodes: 2
    context_size: $short_context
    tasks_per_batch: 32
    rows_per_task: 12
  trainer: {max_steps: $updates}
  evaluation: {interval: $updates_between_scores, splits: [val], repeats: 3, episodes: 3}
