extends: cheetah-vel
model: {learner: {hidden_sizes: [256, 256], learning_rate: 1e-3, decay_updates: 40000, discount: 0.97}}
data: {task_list: gentle, task_count: 20}
trainer: {max_steps: 40000}
evaluation: {interval: 4000, episodes: 1}
