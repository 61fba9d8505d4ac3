"""What only makes runs faster. Without this folder, everything still runs."""
