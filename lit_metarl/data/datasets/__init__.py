"""Reading logs, and checking them."""
