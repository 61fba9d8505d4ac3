model:
  # Where the goal is not is a faint signal, and the search depends on it. So batches are many short trials.
  episodes: 1
  vae:
    encoder: {latent_size: 6, action_embedding: 0, observation_embedding: 24, reward_embedding: 8}
    reward_decoder: {hidden_sizes: default, observation_embedding: null}
    kl_weight: 0.01
    prefixes: 8
    decoded_steps: 48
    decay_updates: 6000
    learning_rate: 7e-3
  vae_updates: 6000
  learner:
    class_path: lit_metarl.learners.SoftActorCritic
    hidden_sizes: [128, 128]
    learning_rate: 2e-3
    decay_updates: 7000
    discount: 0.93
    target_rate: 0.03
    temperature: 0.3
    target_entropy: null
data: {tasks_per_batch: 60, rows_per_task: 12, val_tasks: 20}
trainer: {max_steps: 13000}
evaluation: {protocols: [online], splits: [val], repeats: 1}
