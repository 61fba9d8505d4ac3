extends: hopper-paper
model: {dynamics: {hidden_sizes: [400, 400, 400, 400]}, learner: {target_entropy: -0.118}}
data: {refit_steps: 1000, retained_fits: 5, schedule: [25000, 305000, 1, 25]}
trainer: {max_steps: 6000000}
