"""Decides which trial runs next, from the records alone. Test figures play no part in it."""
