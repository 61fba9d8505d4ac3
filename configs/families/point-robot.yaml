task: A goal in a square
has: [tasks, continuous, logs, labels]
family: {class_path: lit_metarl.envs.PointRobot}
