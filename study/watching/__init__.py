"""What follows a running study: the console, the live page and the MLflow sender."""
