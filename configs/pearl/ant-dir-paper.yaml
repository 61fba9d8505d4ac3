extends: cheetah-vel-paper
model: {kl_weight: 0.4}
data:
  task_list: focal
  updates_per_round: 4000
  tasks_per_batch: 4
  context_size: 256
  task_count: default
  val_tasks: default
  test_tasks: default
  shuffle_tasks: default
trainer: {max_steps: 2000000}
evaluation: {interval: 4000, repeats: 4}
