extends: hopper-paper
model: {learner: {target_entropy: -0.5}}
data: {schedule: [25000, 105000, 1, 25]}
trainer: {max_steps: 6000000}
