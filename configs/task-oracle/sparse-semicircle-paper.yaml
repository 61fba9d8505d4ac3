# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their code also ignores every step at a time limit. `time_limit: mask` would do so here.
model:
  policy:
    class_path: lit_metarl.nn.ActorCritic
    observation_embedding: 32
    latent_embedding: 32
    standardise: [observation]
  learner: {class_path: lit_metarl.learners.PPO}
data: {episodes: 1, task_count: 1000, val_tasks: 0, test_tasks: train, rollout_steps: 400}
trainer: {max_steps: 7812}
evaluation: {interval: 25, tasks: 16, repeats: 1}
checkpoints: {monitor: step}
