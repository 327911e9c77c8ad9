"""How long steps report on themselves."""

from collections.abc import Callable

# Called with the step's name and the fraction done, or None where that can't be known.
Progress = Callable[[str, float | None], None]


def silent(step: str, fraction: float | None) -> None:
    """The progress of a caller who isn't watching."""
