"""What families are made of. Nothing here names a concrete model."""
