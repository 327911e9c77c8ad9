"""Sentences about what the analysis found. Nothing here decides anything."""
