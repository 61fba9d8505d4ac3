"""Methods whose sequence model is all of the agent: it learns a task in its context."""
