"""What is built from a run folder's records. Nothing here needs the data, torch or Ray."""
