extends: ant-dir
data: {task_list: csro, task_count: 40}
