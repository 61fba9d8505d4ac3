task: A hidden goal cell, with whole rings of cells held out
has: [tasks, discrete, grid, logs, labels]
family: {class_path: lit_metarl.envs.Grid7x7}
logs: {data: {test_tasks: standard}}
simulated: {data: {family: {class_path: lit_metarl.envs.Grid7x7, view: centred}}, evaluation: {repeats: 1}}
