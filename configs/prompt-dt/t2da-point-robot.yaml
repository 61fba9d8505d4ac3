# With sampled actions its own episodes differ, and the best of them makes a better prompt.
trainer: {max_steps: 1500}
evaluation: {interval: 1500, episodes: 10, greedy: false}
