model: {learner: {decay_updates: 150}}
trainer: {max_steps: 150}
