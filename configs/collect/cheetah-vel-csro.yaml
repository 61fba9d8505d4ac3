# As the data of CSRO's authors: a SAC for each of their 40 speeds, and 50 episodes after every 50,000 of its steps.
# It is sized for a GPU.
out: data/cheetah-vel-csro
task_list: csro
task_count: 40
policy: per-task
updates: 950000
stages: 19
replay: {warm_up_steps: 40000, buffer_rows: 200000}
