task: Forwards or backwards
has: [tasks, continuous, logs]
family: {class_path: lit_metarl.envs.CheetahDir}
logs: {data: {val_tasks: 0, test_tasks: train}, evaluation: {repeats: 1}}
simulated: {evaluation: {repeats: 1, tasks: 20}}
