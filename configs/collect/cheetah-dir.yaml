extends: ant-dir
replay: {environments: 8, updates_per_rollout: 8, rows_per_task: 128, buffer_rows: 300000}
task_count: default
updates: default
