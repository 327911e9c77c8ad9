"""What a study found, as numbers and sentences. Nothing here draws a figure."""
