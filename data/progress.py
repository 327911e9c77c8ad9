"""The callback through which slow steps report their progress."""

from collections.abc import Callable

# Called with the step's name and the fraction done, or None where that can't be known.
Progress = Callable[[str, float | None], None]


def silent(step: str, fraction: float | None) -> None:
    """Ignores progress."""
