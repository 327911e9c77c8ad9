"""Turns a column's values into ids, with the encoder that is saved with a model."""
