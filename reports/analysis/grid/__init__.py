"""The grid: its cells, the noise in their scores, and the verdicts."""
