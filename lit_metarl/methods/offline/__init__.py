"""Methods that learn from logs alone."""
