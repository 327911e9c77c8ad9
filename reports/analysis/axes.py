"""Moved to `reports.analysis.grid.verdicts`."""

from reports.analysis.grid.verdicts import needs_another_round

__all__ = ["needs_another_round"]
