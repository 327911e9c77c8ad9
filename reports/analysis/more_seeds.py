"""Moved to `reports.analysis.finalists`."""

from reports.analysis.finalists import still_in_doubt

__all__ = ["still_in_doubt"]
