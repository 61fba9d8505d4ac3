task: A hidden goal cell in a room of 10 × 10
has: [tasks, discrete, logs, labels, general]
family: {class_path: lit_metarl.envs.DPTDarkRoom}
logs: {data: {test_tasks: standard}}
