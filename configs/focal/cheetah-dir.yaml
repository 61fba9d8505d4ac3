extends: ant-dir
model: {encoder_loss: {decorrelation: default}}
data: {task_list: focal, task_count: 2, rows_per_task: 16, tasks_per_batch: default}
