# General settings. docs/methods/promp.md explains them.
idea: MAML that also credits exploration, with PPO's outer step
learns_from: rollouts
takes: [tasks]
extends: shared/gradients
model: {class_path: lit_metarl.methods.ProMP, learning_rate: 3e-3, decay_updates: $meta_updates}
