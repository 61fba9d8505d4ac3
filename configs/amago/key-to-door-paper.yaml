# The authors' example. An update is one of their epochs: 1,000 steps in each of 12 environments, and 1,000 gradient steps.
model:
  encoder:
    class_path: lit_metarl.nn.TrialEncoder
    sequence: {class_path: lit_metarl.nn.Transformer, hidden_size: 256, layers: 3, heads: 8, expansion: 4, dropout: 0.05}
    latent_size: 128
    action_embedding: null
    observation_embedding: null
    reward_embedding: null
    token_sizes: [128, 128, 64]
  reward_scale: 10
  weight_decay: 1e-3
  warm_up_updates: 1
  gradient_steps: 1000
data: {family: {class_path: lit_metarl.envs.KeyToDoor, size: 8}, episodes: 10, environments: 12, rollout_steps: 1000, buffer_trials: 20000}
trainer: {max_steps: 1000, log_every_n_steps: 1}
evaluation: {interval: 20, greedy: false}
