# The encoder learns first, and then a deeper TD3+BC. docs/methods/focal.md says why.
extends: point-robot
model:
  encoder: {latent_size: 8}
  encoder_loss: {decorrelation: 200}
  encoder_updates: 400
  pretraining_updates: 400
  next_observation_in_context: true
  learner:
    class_path: lit_metarl.learners.TD3BC
    hidden_sizes: [96, 96, 96]
    learning_rate: 2e-3
    decay_updates: 17600
    discount: 0.2
    target_rate: 0.1
    q_weight: 5
    actor_interval: 1
# These settings are for this family's own units, so nothing is standardised.
data: {standardise: []}
trainer: {max_steps: 18000}
evaluation: {interval: 3000}
checkpoints: {monitor: step}
