model: {policy: {hidden_sizes: [100, 100]}, adapting_episodes: 20, later_step_size: 0.15, max_kl: 0.02}
data: {standardise: []}
trainer: {max_steps: 60}
evaluation: {interval: 20}
