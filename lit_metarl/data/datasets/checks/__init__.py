"""Whether logs are what a run takes them for."""
