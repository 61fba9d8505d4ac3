extends: ant-dir-paper
model:
  encoder:
    sequence: {hidden_size: 64}
    latent_size: 32
    action_embedding: 0
    observation_embedding: 8
    reward_embedding: 8
  policy: {hidden_sizes: [32]}
  learner: {encoder_max_gradient_norm: null, discount: 0.95, gae_lambda: 0.95, time_limit: terminal}
data: {episodes: 4, rollout_steps: default, task_list: default}
trainer: {max_steps: 20833}
evaluation: {interval: 500, tasks: default}
latents: default
