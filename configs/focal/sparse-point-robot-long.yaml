extends: point-robot-long
model: {encoder_updates: 1500, pretraining_updates: 1500, sparse_context: true, learner: {decay_updates: 43500}}
data: {tasks_per_batch: 128, rows_per_task: 4}
trainer: {max_steps: 45000}
