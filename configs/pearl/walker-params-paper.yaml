extends: hopper-params-paper
