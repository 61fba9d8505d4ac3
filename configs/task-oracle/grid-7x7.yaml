# As LDM's oracles, it trains on the test goals too.
extends: grid-5x5
data: {test_tasks: train}
