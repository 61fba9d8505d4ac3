# General settings. docs/methods/amago.md explains them.
idea: RL², off-policy, for simulators that are slow
learns_from: replayed trials
takes: [tasks]
extends: shared/amago
budget: 200
model:
  class_path: lit_metarl.methods.AMAGO
  actor_loss: {class_path: lit_metarl.nn.CriticGradient, imitation_weight: 0.01}
  output_penalty: 1e-4
  gradient_steps: 32
  trials_per_batch: $replayed_trials
  exploration_updates: $half_of_updates
data:
  class_path: lit_metarl.data.OnPolicyDataModule
  episodes: $episodes
  environments: $replay_environments
  task_count: $task_count
  standardise: [observations, rewards, reward_mean, changes]
trainer: {log_every_n_steps: 5}
discrete: {model: {actor_loss: {imitation_weight: default}, output_penalty: 3e-4}}
