# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  policy:
    class_path: lit_metarl.nn.ActorCritic
    hidden_sizes: [32]
    observation_embedding: 32
    latent_embedding: 32
    standardise: [observation]
  learner:
    class_path: lit_metarl.learners.PPO
    clip: 0.05
    entropy_weight: 0.1
    discount: 0.95
    gae_lambda: 0.95
    time_limit: terminal
data: {episodes: 4, rollout_steps: 30}
trainer: {max_steps: 41667}
evaluation: {interval: 500, repeats: 1}
checkpoints: {monitor: step}
