# A bold or short-sighted actor dives onto its back, and then only ever learns to run there. Hence the warm-up, the
# discount and the penalty, which also keeps the policy broad enough to explore without noise.
model:
  encoder:
    sequence: {hidden_size: 32}
    token_sizes: [64]
    latent_size: 8
    reward_embedding: 32
    change_embedding: default
  actor_loss: {imitation_weight: 0}
  hidden_sizes: [128, 128]
  discounts: [0.98]
  reward_scale: 0.1
  output_penalty: 0.02
  learning_rate: 1.5e-3
  gradient_steps: 200
  trials_per_batch: 56
  context_steps: 8
  steps_per_trial: default
  exploration: [0, 0]
  late_exploration: [0, 0]
data: {environments: 16, warm_up_steps: 100000, buffer_trials: 1200}
trainer: {max_steps: 260}
evaluation: {interval: 26}
