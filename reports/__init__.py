"""Plain tables to numbers, then figures, then a page."""
