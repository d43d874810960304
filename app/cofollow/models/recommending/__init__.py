"""From neighbour lists to each user's suggestions, and how good those are."""
