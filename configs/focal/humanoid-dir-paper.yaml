# They read step 600000. Their tasks were unseeded, so this has CSRO's.
# That list is in order of angle, so the test tasks are drawn at random.
extends: cheetah-vel-paper
model: {learner: {alpha: default}}
data: {task_list: csro, shuffle_tasks: default, context_size: default}
trainer: {max_steps: 2000000}
