model: {vae: {encoder: {action_embedding: 8}, state_decoder: {weight: 1000}, reward_decoder: default}}
