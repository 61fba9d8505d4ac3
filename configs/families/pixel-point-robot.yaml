task: A goal in a square, from pixels
has: [tasks, continuous, images, logs, labels]
family: {class_path: lit_metarl.envs.PixelPointRobot}
