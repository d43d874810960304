"""The plans that compute a product, each with its cost model, and the planner."""
