"""Trains one trial, and gives its record. Nothing here imports Ray."""
