"""What only makes runs faster. Without this folder, everything but `Graphs` still runs."""
