extends: hopper-paper
