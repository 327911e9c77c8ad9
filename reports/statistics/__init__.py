"""Inference on plain arrays. docs/statistics.md gives each method and its error rates."""
