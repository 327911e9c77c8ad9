"""The steps from a source to a cache entry; `build.py` puts them in order."""
