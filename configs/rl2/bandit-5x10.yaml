data: {environments: 512}
trainer: {max_steps: 400}
