"""`Dataset` and `Shared` on DataFrames, by a Connect client's public API."""
