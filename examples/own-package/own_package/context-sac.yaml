data:
  warm_up_episodes: 4
  updates_per_round: 50
  tasks_per_round: 16
  rows_per_task: 16
  context_size: 8
trainer: {max_steps: 200}
