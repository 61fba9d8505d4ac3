task: A goal in a square, with discrete moves
has: [tasks, discrete, logs, labels]
family: {class_path: lit_metarl.envs.DiscretePointRobot}
