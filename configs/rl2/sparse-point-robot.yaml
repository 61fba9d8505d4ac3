model: {learner: {decay_updates: 600, entropy_weight: 0.02, discount: default}}
data: {episodes: 4}
trainer: {max_steps: 600}
