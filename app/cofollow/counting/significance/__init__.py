"""Which overlaps are more than chance."""
