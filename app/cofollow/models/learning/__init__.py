"""A small ranker that learns to reorder each user's candidates."""
