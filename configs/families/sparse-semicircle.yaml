task: A goal on a semicircle, paid only nearby, in longer episodes
has: [tasks, continuous]
family: {class_path: lit_metarl.envs.SparseSemicircle}
simulated: {evaluation: {repeats: 1}}
