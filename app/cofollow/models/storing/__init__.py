"""A model that outlives its run: how it is loaded, whatever holds it, and how it is saved."""
