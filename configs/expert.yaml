# General settings. docs/methods/baselines.md explains them.
idea: Infers nothing, and is trained on one task
learns_from: rollouts
takes: [tasks]
extends: shared/baselines
model: {class_path: lit_metarl.methods.TaskBlind}
data: {train_tasks: [0], test_tasks: train}
general: {data: {task_count: default}, evaluation: {splits: [train], repeats: default}}
