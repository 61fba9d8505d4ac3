"""What only makes runs faster."""
