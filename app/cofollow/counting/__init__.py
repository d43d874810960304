"""Counting, from the shards that reading gives to the cells of a product."""
