"""What had happened before each row: counts and histories, for a whole log and for one request."""
