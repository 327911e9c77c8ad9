"""File formats: each gives named columns in batches, and the line that a row came from."""
