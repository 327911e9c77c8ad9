"""`make gpu`: shows whether studies work on this machine's GPUs, and how fast."""
