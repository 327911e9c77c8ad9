"""What the commands share. Each imports its heavy libraries only after its arguments are read."""
