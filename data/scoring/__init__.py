"""Reads the rows that a saved model scores or is evaluated on."""
