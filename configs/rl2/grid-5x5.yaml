model:
  encoder: {observation_embedding: null}
  learner: {learning_rate: 3e-3, decay_updates: 400, discount: 0.95, entropy_weight: 0.1, minibatches: default}
data: {episodes: 4}
trainer: {max_steps: 400}
evaluation: {interval: 50}
