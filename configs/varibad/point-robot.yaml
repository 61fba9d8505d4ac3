model: {vae: {state_decoder: default}}
