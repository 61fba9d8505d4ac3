task: A hidden goal cell
has: [tasks, discrete, grid, logs, labels]
family: {class_path: lit_metarl.envs.Grid5x5}
simulated: {data: {family: {class_path: lit_metarl.envs.Grid5x5, view: one_hot}}, evaluation: {repeats: 1}}
