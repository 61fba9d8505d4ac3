task: A goal in a square
has: [tasks, continuous, logs]
family: {class_path: lit_metarl.envs.PointRobot}
