task: A goal on a semicircle, which pays only nearby
has: [tasks, continuous, logs, labels]
family: {class_path: lit_metarl.envs.SparsePointRobot}
logs: {data: {task_list: focal, task_count: 100}}
simulated: {evaluation: {repeats: 1}}
