"""Builds a model, which scores rows, from a description of the fields and some options."""
