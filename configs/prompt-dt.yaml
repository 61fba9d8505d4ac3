# General settings. docs/methods/prompt-dt.md explains them.
idea: A Decision Transformer, prompted with a good episode's end
learns_from: logs and a target return
takes: [logs]
extends: shared/sequences
model: {class_path: lit_metarl.methods.PromptDT, context_steps: $latest_steps}
evaluation: {protocols: default, episodes: 5}
