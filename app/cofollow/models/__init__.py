"""What is made of the counts: recommendations, a ranker, groups, and a catalog's lists."""
