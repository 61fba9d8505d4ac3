task: A wind on the way to a fixed goal
has: [tasks, continuous, logs, labels]
family: {class_path: lit_metarl.envs.PointRobotWind}
logs: {data: {task_list: focal, task_count: 50}}
simulated: {evaluation: {repeats: 1}}
