"""What is refused at once, rather than after minutes of work or by running out of memory."""

MAX_COLUMNS = 5_000
MAX_FIELDS = 1_000
MAX_LINE_BYTES = 1 << 20
MAX_EMBEDDING_BYTES = 16 << 30
