"""Logs: a reader per format, the writer, the cache and the checks."""
