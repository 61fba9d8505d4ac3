# The authors' settings. As they score the last checkpoint, best.ckpt follows it.
model:
  vae:
    class_path: lit_metarl.learners.VAE
    encoder:
      class_path: lit_metarl.nn.TrialEncoder
      sequence: {class_path: lit_metarl.nn.GRU, hidden_size: 64}
      action_embedding: 0
      observation_embedding: 8
      reward_embedding: 8
    reward_decoder: {class_path: lit_metarl.nn.CellDecoder}
    kl_weight: 0.25
    trials_per_batch: 25
    batches: 3
  policy: {class_path: lit_metarl.nn.ActorCritic, hidden_sizes: [32], observation_embedding: 16, latent_embedding: 16}
  learner: {class_path: lit_metarl.learners.PPO, clip: 0.05, discount: 0.95, gae_lambda: 0.95, time_limit: terminal}
data: {episodes: 4, warm_up_steps: 5000, buffer_trials: 100000}
trainer: {max_steps: 20833}
evaluation: {interval: 500, repeats: 1}
checkpoints: {monitor: step}
