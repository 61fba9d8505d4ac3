task: Five Gaussian arms, pulled 100 times
has: [tasks, discrete, logs, labels, general]
family: {class_path: lit_metarl.envs.GaussianBandit}
simulated: {data: {task_count: 30000, val_tasks: 2000, test_tasks: 10000}, evaluation: {repeats: 1}}
logs: {data: {val_tasks: 300, test_tasks: 2000}, evaluation: {repeats: 1}}
