"""Which trial runs next, worked out from the records alone."""
