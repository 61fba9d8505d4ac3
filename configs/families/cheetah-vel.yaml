task: A speed to run at
has: [tasks, continuous, logs]
family: {class_path: lit_metarl.envs.CheetahVel}
logs: {evaluation: {repeats: 2}}
simulated: {evaluation: {repeats: 1, tasks: 20}}
