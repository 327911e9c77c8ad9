"""Moved to `reports.analysis.grid.cells`."""

from reports.analysis.grid.cells import ranked_cells

__all__ = ["ranked_cells"]
