model: {learner: {learning_rate: 2e-3}}
trainer: {max_steps: 700}
