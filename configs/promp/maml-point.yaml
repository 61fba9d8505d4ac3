model: {adapting_episodes: 20, later_step_size: 0.15}
data: {standardise: []}
trainer: {max_steps: 120}
evaluation: {interval: 40}
