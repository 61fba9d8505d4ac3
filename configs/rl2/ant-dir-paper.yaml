# Their two directions are ±1 radian, by a slip. These are forward and backward.
extends: cheetah-vel-paper
model: {learner: {clip: 0.05}}
data: {task_list: focal, rollout_steps: 200, task_count: default, val_tasks: default, test_tasks: default}
trainer: {max_steps: 31250}
