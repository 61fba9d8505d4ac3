# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their code also ignores every step at a time limit. `time_limit: mask` would do so here.
model:
  encoder: {class_path: lit_metarl.nn.TrialEncoder, sequence: {class_path: lit_metarl.nn.GRU}, latent_size: 128}
  policy:
    class_path: lit_metarl.nn.ActorCritic
    hidden_sizes: [128]
    observation_embedding: 0
    latent_embedding: null
    standardise: []
  learner: {class_path: lit_metarl.learners.PPO}
data: {task_count: 1000, val_tasks: 0, test_tasks: train, rollout_steps: 800}
trainer: {max_steps: 7812}
evaluation: {interval: 25, tasks: 16, repeats: 1}
latents: {interval: null}
checkpoints: {monitor: step}
