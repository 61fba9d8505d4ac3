# As CSRO's data is made: each task has a SAC of its own, which writes episodes at eight stages as it learns.
# Its temperature starts high and falls by about the same factor in each stage, from near random to expert.
extends: cheetah-vel
task_count: 40
policy: per-task
updates: 4800
stages: 8
learner: {hidden_sizes: [32, 32], decay_updates: null, discount: 0.8, target_rate: 0.05, temperature: 10}
replay: {rollout_steps: 2, updates_per_rollout: 8, warm_up_steps: 4000, rows_per_task: 32}
