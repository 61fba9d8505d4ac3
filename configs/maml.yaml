# General settings. docs/methods/maml.md explains them.
idea: Weights from which a few policy gradients solve a task
learns_from: rollouts
takes: [tasks]
extends: shared/gradients
model: {class_path: lit_metarl.methods.MAML, conjugate_steps: 5, damping: 0.01, tries: 3, shrinking: 0.6, max_kl: 0.03}
