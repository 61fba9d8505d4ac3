task: A goal in a square, from the origin, as in MAML
has: [tasks, continuous, general]
family: {class_path: lit_metarl.envs.MAMLPoint}
