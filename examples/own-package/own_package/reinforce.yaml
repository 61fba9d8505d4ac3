data: {environments: 64}
trainer: {max_steps: 60}
