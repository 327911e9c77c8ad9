"""The steps of preparation, from finding the files to stating what was guessed."""
