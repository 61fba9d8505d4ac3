data: {episode_steps: 150, environments: 16}
trainer: {max_steps: 200}
evaluation: {interval: 50}
