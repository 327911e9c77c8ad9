"""The kinds of data: each says which tables to read and which fields to make of them."""
