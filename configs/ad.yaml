# General settings. docs/methods/ad.md explains them.
idea: Copies how a learner improves, and so improves in context
learns_from: learning histories
takes: [logs]
extends: shared/sequences
model:
  class_path: lit_metarl.methods.AD
  context_steps: $history_steps
  token_sizes: $widths
data: {tasks_per_batch: $sequences}
