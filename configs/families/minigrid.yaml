task: An object to recall
has: [one task, discrete, general]
family: {class_path: lit_metarl.envs.MiniGrid, room: MemoryS7}
simulated: {evaluation: {repeats: 200}, checkpoints: {monitor: step}}
