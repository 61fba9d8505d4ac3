model: {learner: {decay_updates: 150, discount: 0.95, entropy_weight: 0.05}}
data: {episodes: 4}
trainer: {max_steps: 150}
