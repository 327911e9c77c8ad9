"""What a study found: its trials turned into numbers and sentences, with nothing drawn."""
