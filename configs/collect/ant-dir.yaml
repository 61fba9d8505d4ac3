extends: cheetah-vel
task_count: 20
updates: 500000
learner: {learning_rate: 1e-3, discount: 0.98, hidden_sizes: default}
replay: {rollout_steps: 2, rows_per_task: 13, buffer_rows: 25000}
