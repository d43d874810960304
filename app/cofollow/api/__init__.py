"""The library. Its public names are those of `cofollow.__all__`."""
