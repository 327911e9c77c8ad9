"""The run folder: its records, and the outputs that are built from them."""
