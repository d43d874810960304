"""What --where means."""
