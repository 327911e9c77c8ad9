"""When the trials ran."""

from collections.abc import Iterable
from typing import NamedTuple

from reports.inputs import Trial

LONGEST_PAUSE = 30.0  # seconds


class Span(NamedTuple):
    trial: Trial
    start: float
    end: float


def busy_spans(trials: Iterable[Trial]) -> list[Span]:
    """Seconds from the first start. The night before a study was resumed doesn't count."""
    timed = sorted((t for t in trials if t.finished > t.started > 0), key=lambda t: t.started)
    spans = []
    skipped = busy_until = timed[0].started if timed else 0.0
    for trial in timed:
        skipped += max(0.0, trial.started - busy_until - LONGEST_PAUSE)
        busy_until = max(busy_until, trial.finished)
        spans.append(Span(trial, trial.started - skipped, trial.finished - skipped))
    return spans
