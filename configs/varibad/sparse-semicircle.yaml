model:
  vae: {batches: 6, learning_rate: 4e-3, decay_updates: 400, state_decoder: default}
  policy: {squash: mean, initial_std: 0.7}
  learner: {decay_updates: 400, minibatches: 16, discount: 0.98}
data: {episodes: 3}
trainer: {max_steps: 400}
evaluation: {interval: 20}
