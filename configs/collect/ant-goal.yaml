extends: ant-dir
family: {class_path: lit_metarl.envs.AntGoal, observe_contacts: false}
task_list: csro
task_count: 40
replay: {rows_per_task: 7}
