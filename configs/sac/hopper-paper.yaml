# The settings of SAC's authors, with a million steps. best.ckpt follows the last checkpoint.
model: {learner: {class_path: lit_metarl.learners.SoftActorCritic}, standardise: false}
trainer: {max_steps: 1000000, log_every_n_steps: 250}
evaluation: {interval: 5000, splits: [train]}
checkpoints: {monitor: step}
latents: {interval: null}
