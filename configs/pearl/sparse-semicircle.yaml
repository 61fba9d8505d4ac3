# Its episodes seldom meet a goal by chance, so it needs many before it learns.
extends: semicircle
model: {learner: {discount: 0.9, temperature: 0.1, decay_updates: 12000}, decay_updates: 12000, kl_weight: 0.01}
data: {warm_up_episodes: 20, updates_per_round: 500, prior_episodes: default, context_size: 128, tasks_per_batch: 24, rows_per_task: 16}
trainer: {max_steps: 12000}
evaluation: {episodes: 10, splits: [val], interval: 2000}
