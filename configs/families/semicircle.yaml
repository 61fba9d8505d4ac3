task: A goal on a semicircle
has: [tasks, continuous, logs, labels]
family: {class_path: lit_metarl.envs.Semicircle}
logs: {data: {val_tasks: [4, 12, 20, 28, 36], test_tasks: [2, 6, 10, 14, 18, 22, 26, 30, 34, 38]}}
simulated: {evaluation: {repeats: 1}}
