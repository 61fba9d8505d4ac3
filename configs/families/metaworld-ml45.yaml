task: One of 50 jobs for a robot arm, and its goal
has: [tasks, continuous, general]
family: {class_path: lit_metarl.envs.MetaWorld, benchmark: ML45}
simulated: {evaluation: {episodes: default, repeats: 1, greedy: default}}
