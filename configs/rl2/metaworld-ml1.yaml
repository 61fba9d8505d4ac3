# The arm gets there in 40 steps, so it trains on short episodes. It is scored on whole ones.
data: {episode_steps: 80}
