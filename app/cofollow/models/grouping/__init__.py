"""From neighbour lists to communities, their map and their Gephi file. It runs on the driver."""
