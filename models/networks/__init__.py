"""The built-in models, each in a file that reads like its paper's equations."""
