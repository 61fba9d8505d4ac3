extends: cheetah-vel-paper
model:
  vae:
    encoder: {sequence: {truncation: default}}
    reward_decoder: {action_embedding: 0, previous_observation: false}
    kl_weight: 15
    trials_per_batch: 15
    batches: 3
    prefixes: default
    decoded_steps: default
    max_gradient_norm: default
  policy: {hidden_sizes: [128, 128, 128]}
  learner: {discount: 0.99, entropy_weight: 1e-3}
data: {episodes: 3, rollout_steps: 200}
latents: default
