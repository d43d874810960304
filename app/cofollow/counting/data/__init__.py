"""What the engine works on: vocabularies, and the product of two matrices."""
