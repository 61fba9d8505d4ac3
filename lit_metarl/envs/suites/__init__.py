"""The benchmarks of other packages, as families. Each needs the extra of its name."""
