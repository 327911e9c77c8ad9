"""What a study prints while it runs."""
