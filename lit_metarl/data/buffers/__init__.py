"""What is kept of collected steps, and how it is sampled."""
