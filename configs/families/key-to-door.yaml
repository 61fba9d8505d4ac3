task: A hidden key, and a hidden door
has: [tasks, discrete, logs, labels, general]
family: {class_path: lit_metarl.envs.KeyToDoor}
