"""Gradient-boosted trees. Their libraries come with the `trees` extra."""
