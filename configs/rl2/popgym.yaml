# As in POPGym's baselines, the agent sees no reward, which would tell it whether an answer was right.
model: {encoder: {reward_embedding: 0}}
