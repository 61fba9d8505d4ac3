task: The body's masses, damping and friction
has: [tasks, continuous, logs]
family: {class_path: lit_metarl.envs.HopperParams}
logs: {data: {task_list: csro, task_count: 40}, evaluation: {repeats: 1}}
simulated: {evaluation: {repeats: 1, tasks: 20}}
