# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their configs do not say when to stop, so the length is ours.
model:
  dynamics: {class_path: lit_metarl.learners.DynamicsModel, standardise_targets: false}
  learner: {class_path: lit_metarl.learners.SoftActorCritic, target_entropy: -0.333}
data: {updates_per_rollout: 20, schedule: [25000, 155000, 1, 15]}
trainer: {max_steps: 2500000, log_every_n_steps: 250}
evaluation: {interval: 20000, splits: [train], repeats: 1}
checkpoints: {monitor: step, seconds: 900}
latents: {interval: null}
