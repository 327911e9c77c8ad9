"""Files to an encoded dataset: read, split, count, encode, cache."""
