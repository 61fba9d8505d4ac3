task: A place to go to
has: [tasks, continuous, logs]
family: {class_path: lit_metarl.envs.AntGoal}
logs: {data: {family: {class_path: lit_metarl.envs.AntGoal, observe_contacts: false}}, evaluation: {repeats: 1}}
simulated: {evaluation: {repeats: 1, tasks: 20}}
