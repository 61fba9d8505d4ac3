extends: cheetah-vel-paper
model:
  vae:
    encoder: {latent_size: 32, action_embedding: 0, reward_embedding: 8}
    reward_decoder: {hidden_sizes: [32, 32], action_embedding: 0, previous_observation: false, dropout: 0.7}
    trials_per_batch: 25
    batches: 2
    kl_weight: default
  encoder: {latent_size: 32, action_embedding: 0, reward_embedding: 8}
  policy: {hidden_sizes: [32]}
  learner:
    class_path: lit_metarl.learners.A2C
    entropy_weight: 0.1
    scale_rewards: false
    discount: 0.95
    gae_lambda: 0.95
    time_limit: terminal
  mixture_workers: default
data:
  episodes: 4
  buffer_trials: 100000
  task_list: default
  task_count: default
  val_tasks: default
  rollout_steps: default
trainer: {max_steps: 52083}
evaluation: {interval: 500, tasks: default}
latents: default
