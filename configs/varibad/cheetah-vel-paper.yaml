# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
# Their code also ignores every step at a time limit. `time_limit: mask` would do so here.
model:
  vae:
    class_path: lit_metarl.learners.VAE
    encoder: {class_path: lit_metarl.nn.TrialEncoder, sequence: {class_path: lit_metarl.nn.GRU, truncation: 50}}
    reward_decoder: {class_path: lit_metarl.nn.RewardDecoder}
    prefixes: 50
    decoded_steps: 50
    max_gradient_norm: 1
  policy: {class_path: lit_metarl.nn.ActorCritic}
  learner: {class_path: lit_metarl.learners.PPO, minibatches: 8}
data: {task_count: 1000, val_tasks: 0, test_tasks: train, rollout_steps: 400, warm_up_steps: 5000}
trainer: {max_steps: 15625}
evaluation: {interval: 25, tasks: 16, repeats: 1}
latents: {interval: null}
checkpoints: {monitor: step}
