"""What every layer uses. Nothing here knows Spark."""
