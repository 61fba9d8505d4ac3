# train_tasks names the one goal: 20 is the far corner.
model: {learner: {decay_updates: 50, discount: 0.95, entropy_weight: 0.05}}
data: {episodes: 4, train_tasks: [20]}
trainer: {max_steps: 50}
