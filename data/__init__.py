"""Turns files into an encoded, cached dataset. Start reading at `prepare.py`."""
