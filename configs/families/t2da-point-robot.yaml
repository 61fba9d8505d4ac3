task: A goal in a square, from the origin, as in T2DA's dataset
has: [tasks, continuous, logs]
family: {class_path: lit_metarl.envs.T2DAPointRobot}
logs: {data: {val_tasks: 5, test_tasks: 5, shuffle_tasks: false}}
