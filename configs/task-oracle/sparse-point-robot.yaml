model: {learner: {decay_updates: 300}}
trainer: {max_steps: 300}
