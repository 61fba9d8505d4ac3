model: {learner: {decay_updates: 600, discount: 0.98}}
data: {episodes: 3}
trainer: {max_steps: 600}
