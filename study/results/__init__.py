"""Builds a study's results from its records. Nothing here needs the data, torch or Ray."""
