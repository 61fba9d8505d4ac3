task: Gymnasium's single task
has: [one task, continuous]
family: {class_path: lit_metarl.envs.GymnasiumFamily, env: InvertedDoublePendulum-v5}
simulated: {evaluation: {repeats: 5}}
