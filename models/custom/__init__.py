"""A user's own model: its code, the files that it imports, and loading it."""
