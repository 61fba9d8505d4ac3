extends: cheetah-vel-paper
model: {learner: {reward_scale: 100}}
data:
  task_count: 100
  test_tasks: 20
  updates_per_round: 1000
  prior_episodes: 10
  extra_episodes: 10
  context_size: 64
trainer: {max_steps: 500000}
evaluation: {repeats: 2, prior_episodes: 1, interval: default}
