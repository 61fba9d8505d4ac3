"""Logs as CSV or Parquet tables: from headers, over cells, to episodes."""
