extends: cheetah-vel-paper
model:
  policy: {initialisation: orthogonal, latent_embedding: default}
  learner: {minibatches: 1, clip: 0.05, learning_rate: 3e-4, decay_updates: 31250}
data: {rollout_steps: 200}
trainer: {max_steps: 31250}
