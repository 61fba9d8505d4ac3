# General settings. docs/methods/dpt.md explains them.
idea: Predicts the optimal action from any transitions of the task
learns_from: logs with optimal actions
takes: [logs, labels]
extends: shared/sequences
model: {class_path: lit_metarl.methods.DPT, context_steps: $labelled_steps, token_sizes: $widths}
