"""The saved model: writing it, scoring with it and exporting it."""
