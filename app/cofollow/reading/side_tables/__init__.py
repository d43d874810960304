"""The tables beside the log: names, categories, catalogs and lists of IDs."""
