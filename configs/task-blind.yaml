# General settings. docs/methods/baselines.md explains them.
idea: Infers nothing
learns_from: rollouts
takes: [tasks]
extends: shared/baselines
model: {class_path: lit_metarl.methods.TaskBlind}
