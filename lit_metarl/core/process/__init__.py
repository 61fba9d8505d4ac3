"""The process around a run: its terminal, signals, cluster and devices."""
