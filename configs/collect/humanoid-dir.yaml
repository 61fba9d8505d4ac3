extends: ant-dir
task_count: 40
replay: {rows_per_task: 7, buffer_rows: 5000}
