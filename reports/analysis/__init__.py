"""Metrics, intervals, rankings and verdicts, without prose. docs/statistics.md has the methods."""
