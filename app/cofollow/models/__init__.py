"""What is made of the counts: recommendations, a ranker, tests of chance, and groups."""
