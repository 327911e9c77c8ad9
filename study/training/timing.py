"""Times a piece of work so that a busy machine gives about the figure that an idle one does."""

import time
from collections.abc import Callable
from statistics import median

FEWEST_TURNS, MOST_TURNS = 3, 15
ENOUGH_MS = 150


def median_ms(work: Callable[[int], object]) -> float:
    """In this thread's CPU time, which leaves out the waits for a core. `work` is given the number
    of its turn. The first turn fills caches, and doesn't count."""
    work(0)
    times: list[float] = []
    while len(times) < FEWEST_TURNS or (len(times) < MOST_TURNS and sum(times) < ENOUGH_MS):
        started = time.thread_time()
        work(len(times) + 1)
        times.append(1000 * (time.thread_time() - started))
    return round(median(times), 3)
