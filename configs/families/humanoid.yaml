# As for MBPO, it observes only positions and velocities.
task: Gymnasium's single task
has: [one task, continuous]
family:
  class_path: lit_metarl.envs.GymnasiumFamily
  env: Humanoid-v5
  arguments:
    include_cfrc_ext_in_observation: false
    include_cinert_in_observation: false
    include_cvel_in_observation: false
    include_qfrc_actuator_in_observation: false
simulated: {evaluation: {repeats: 5}}
