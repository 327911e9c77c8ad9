"""Files on S3. They are read from copies in the cache, so the readers know only local files."""
