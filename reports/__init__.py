"""Turns a study's trials into findings, figures, tables and an HTML page."""
