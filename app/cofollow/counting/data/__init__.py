"""What the engine works on: IDs, shards, vocabularies and the product of two matrices."""
