task: A direction to run in
has: [tasks, continuous, logs]
family: {class_path: lit_metarl.envs.AntDir}
logs: {evaluation: {repeats: 1}}
simulated: {evaluation: {repeats: 1, tasks: 20}}
