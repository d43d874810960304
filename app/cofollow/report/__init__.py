"""A run as people read it: the summary, the page and `show`."""
