extends: cheetah-vel
model: {learner: {decay_updates: 500000}, decay_updates: 500000}
data: {buffer_rows: 300000, task_count: default}
trainer: {max_steps: 500000}
evaluation: {interval: 50000}
