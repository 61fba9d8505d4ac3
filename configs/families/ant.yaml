# As for MBPO, it observes only positions and velocities.
task: Gymnasium's single task
has: [one task, continuous]
family: {class_path: lit_metarl.envs.GymnasiumFamily, env: Ant-v5, arguments: {include_cfrc_ext_in_observation: false}}
simulated: {evaluation: {repeats: 5}}
