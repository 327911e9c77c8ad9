"""The study file: its types, and reading, checking and comparing it."""
