task: A hidden key, and a hidden door
has: [tasks, discrete, logs, general]
family: {class_path: lit_metarl.envs.KeyToDoor}
