# The settings with which CSRO's authors run FOCAL on their point-robot. Score it at last.ckpt.
extends: point-robot-wind-paper
model: {next_observation_in_context: default}
data:
  task_list: csro
  task_count: 40
  test_tasks: [2, 6, 10, 14, 18, 22, 26, 30, 34, 38]
  context_size: 1024
  distinct_tasks: true
  steps: default
trainer: {max_steps: 65000}
evaluation: {episodes: 20, protocols: default}
