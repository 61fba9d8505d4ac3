extends: ant-dir-paper
data: {prior_episodes: 5, extra_episodes: 5, task_list: default, updates_per_round: default}
trainer: {max_steps: 1000000}
evaluation: {interval: 2000}
