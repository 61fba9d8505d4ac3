trainer: {max_steps: 1500}
