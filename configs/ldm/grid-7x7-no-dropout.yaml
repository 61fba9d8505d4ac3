extends: grid-7x7
model: {vae: {reward_decoder: {dropout: default}}}
