"""The run folder and the saved model: what they store, and how it is read and written."""
