task_count: 50
episodes: 20
updates: 35000
learner: {hidden_sizes: [128, 128], learning_rate: 2e-3, discount: 0.95, target_rate: 0.01, temperature: 0.1}
replay: {rollout_steps: 3, updates_per_rollout: 16, warm_up_steps: 20000, rows_per_task: 6}
