# The authors' example. An update is one of their epochs: 1,000 steps in each of 12 environments, and 1,000 gradient steps.
model:
  encoder:
    class_path: lit_metarl.nn.TrialEncoder
    sequence: {class_path: lit_metarl.nn.Transformer, hidden_size: 256, layers: 3, heads: 8, expansion: 4, dropout: 0.05}
    latent_size: 128
    action_embedding: null
    observation_embedding: null
    reward_embedding: null
    token_sizes: [512, 512, 256]
  discounts: [0.1, 0.9, 0.95, 0.97, 0.99, 0.995, 0.99]
  reward_scale: 0.1
  target_rate: 0.005
  learning_rate: 3e-4
  max_gradient_norm: 2
  weight_decay: 1e-3
  warm_up_updates: 1
  gradient_steps: 1000
  context_steps: 33
  late_exploration: [1, 0.05]
data: {episodes: 5, environments: 12, standardise: [observations]}
trainer: {max_steps: 1000, log_every_n_steps: 1}
evaluation: {interval: 20, greedy: false, repeats: 1}
