extends: cheetah-vel-paper
model:
  vae: {encoder: {sequence: {truncation: default}, latent_size: 10}, prefixes: 100, decoded_steps: 100, batches: 10}
  policy:
    hidden_sizes: [512, 256]
    observation_embedding: null
    latent_embedding: null
    standardise: [observation]
    initialisation: orthogonal
    squash: sample
  learner: {epochs: 4, minibatches: 2, decay_updates: 7812, discount: 0.99, entropy_weight: 1e-3}
data: {rollout_steps: 800}
trainer: {max_steps: 7812}
