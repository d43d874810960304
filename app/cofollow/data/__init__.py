"""What reading gives and counting takes: IDs, and shards of users with their follows."""
