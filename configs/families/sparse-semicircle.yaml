task: A goal on a semicircle, paid only nearby, in longer episodes
has: [tasks, continuous, logs, labels]
family: {class_path: lit_metarl.envs.SparseSemicircle}
simulated: {evaluation: {repeats: 1}}
