"""What a run's records show: as Python objects, as files, and beside other runs."""
