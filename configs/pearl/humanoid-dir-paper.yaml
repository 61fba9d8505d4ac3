extends: cheetah-vel-paper
data: {updates_per_round: 4000, context_size: 256, shuffle_tasks: default}
trainer: {max_steps: 2000000}
evaluation: {interval: 4000}
