"""Compiled loops over NumPy arrays. Nothing here imports Spark."""
