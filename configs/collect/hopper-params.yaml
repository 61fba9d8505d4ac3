extends: ant-dir
task_count: 40
replay: {rows_per_task: 7}
