"""Fields and options to a module that returns logits."""
