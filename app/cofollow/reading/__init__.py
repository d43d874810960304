"""From files and DataFrames to shards of distinct follows."""
