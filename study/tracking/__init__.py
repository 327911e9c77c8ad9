"""Copies a study's records to MLflow."""
