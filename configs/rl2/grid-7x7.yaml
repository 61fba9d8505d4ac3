model: {learner: {learning_rate: 3e-3, decay_updates: 800, gae_lambda: 0.8, entropy_weight: 0.15, discount: default}}
data: {episodes: 4}
trainer: {max_steps: 800}
evaluation: {interval: 50}
checkpoints: {monitor: step}
