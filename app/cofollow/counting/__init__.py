"""The plans that count pairs, and the planner that picks one."""
