task: Where to reach, with a robot arm
has: [tasks, continuous, general]
family: {class_path: lit_metarl.envs.MetaWorld, benchmark: reach-v3}
simulated: {evaluation: {episodes: default, repeats: 1, greedy: default}}
