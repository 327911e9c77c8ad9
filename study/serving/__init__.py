"""The saved model: choosing it, scoring with it and exporting it."""
