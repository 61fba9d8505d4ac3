# General settings. docs/methods/baselines.md explains them.
idea: An oracle that is told the task
learns_from: rollouts
takes: [tasks]
extends: shared/baselines
model: {class_path: lit_metarl.methods.TaskOracle, policy: {standardise: default}}
data: {environments: 256}
evaluation: {repeats: default}
