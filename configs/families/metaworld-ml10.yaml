task: One of 15 jobs for a robot arm, and its goal
has: [tasks, continuous, general]
family: {class_path: lit_metarl.envs.MetaWorld, benchmark: ML10}
simulated: {evaluation: {episodes: default, repeats: 1, greedy: default}}
