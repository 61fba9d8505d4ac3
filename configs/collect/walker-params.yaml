extends: hopper-params
