task: A card to recall
has: [one task, discrete, general]
family: {class_path: lit_metarl.envs.POPGym, game: RepeatPreviousEasy}
simulated: {evaluation: {repeats: 200}, checkpoints: {monitor: step}}
