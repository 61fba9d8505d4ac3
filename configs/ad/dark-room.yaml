trainer: {max_steps: 2000}
evaluation: {episodes: 40, repeats: 5, interval: default}
