family: {class_path: cart.Cart}
task_count: 21
updates: 1500
stages: 3
learner: {hidden_sizes: [64, 64], learning_rate: 5e-3, discount: 0.8, target_rate: 0.05, temperature: 0.02, target_entropy: 0}
replay: {updates_per_rollout: 4, rows_per_task: 12}
