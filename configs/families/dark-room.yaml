task: A hidden goal cell in a room of 9 × 9
has: [tasks, discrete, logs, labels, general]
family: {class_path: lit_metarl.envs.DarkRoom}
