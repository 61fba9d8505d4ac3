# General settings. docs/methods/baselines.md explains them.
idea: Infers nothing
learns_from: logs
takes: [logs]
extends: shared/offline
model: {class_path: lit_metarl.methods.OfflineBlind}
