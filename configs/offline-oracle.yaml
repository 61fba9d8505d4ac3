# General settings. docs/methods/baselines.md explains them.
idea: An oracle that is told the task
learns_from: logs
takes: [logs]
extends: shared/offline
model: {class_path: lit_metarl.methods.OfflineOracle}
