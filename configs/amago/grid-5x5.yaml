data: {episodes: 4, environments: 8}
trainer: {max_steps: 240}
evaluation: {interval: 10}
