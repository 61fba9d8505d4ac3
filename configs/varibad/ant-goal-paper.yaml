extends: cheetah-vel-paper
model:
  vae:
    encoder: {sequence: {truncation: default}, latent_size: 10}
    batches: 5
    prefixes: default
    decoded_steps: default
  policy: {standardise: [observation], initialisation: orthogonal}
  learner: {minibatches: 1, clip: 0.05, learning_rate: 1e-3, decay_updates: 31250}
data: {rollout_steps: 200}
trainer: {max_steps: 31250}
