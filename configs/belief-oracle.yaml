# General settings. docs/methods/baselines.md explains them.
idea: An oracle that is given the exact posterior
learns_from: rollouts
takes: [grid]
extends: shared/baselines
model:
  class_path: lit_metarl.methods.BeliefOracle
  policy: {standardise: [latent]}
  learner: {decay_updates: 400, discount: 0.95, entropy_weight: 0.15}
data: {episodes: 4}
trainer: {max_steps: 400}
evaluation: {interval: 50}
