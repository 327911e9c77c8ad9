"""Tells a repeat from a new event, in a log whose distinct events often agree in every column.

A row alone can't tell, so the rows that one file or call has of a moment are judged together.
Like the files of a study, such portions add up, unless one shows that it overlaps the earlier ones.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from data.hashing import Hashes, mixed, occurrences
from data.past.events import Events, fingerprints_of

_MOST_TRACES = 10_000_000


def numbered(files: Sequence[Events], traces: Hashes, by_request: bool) -> tuple[Events, Hashes]:
    """Leaves out the repeats, and numbers the twins' fingerprints as a study does.

    `traces` are the sorted hashes that earlier files have left: for each row its fingerprint and
    its moment, and for each portion the sum of its rows. They are returned with these files' too.
    """
    parts = []
    for events in sorted(files, key=len):  # a whole is recognised after its parts, and not before
        new, left = _new_rows(events, traces, by_request)
        traces = np.insert(traces, np.searchsorted(traces, left), left)[-_MOST_TRACES:]
        parts.append(new)
    return Events.joined(parts), traces


def _new_rows(events: Events, traces: Hashes, by_request: bool) -> tuple[Events, Hashes]:
    """Also returns the traces that they leave."""

    def count(hashes: Hashes) -> NDArray[np.intp]:
        return np.searchsorted(traces, hashes, "right") - np.searchsorted(traces, hashes)

    moments = fingerprints_of(events.moments, events.requests * by_request + np.uint64(2))
    order = np.argsort(moments, kind="stable")
    events, moments, rows = events.take(order), moments[order], np.arange(len(order))
    _, starts, portions, sizes = np.unique(moments, True, True, True)
    marks, ends = events.fingerprints, starts + sizes - 1
    known = count(marks)
    is_matched = occurrences(marks) < known

    # A portion overlaps if it has all the known rows, or matches more lone ones than chance would.
    # By chance at most 37% of its rows do, and then others have no match.
    matched, lone = (np.bincount(portions, each) for each in (is_matched, known == 1))
    overlaps = matched == count(moments[starts])
    overlaps |= lone > np.minimum(sizes / 2, 20 * (1 + sizes - matched))
    # Or it begins with an earlier portion, as a file does that is read again or has grown.
    sums = np.cumsum(terms := mixed(marks))
    sums = fingerprints_of(events.moments, sums - (sums - terms)[starts][portions])
    last_repeated = np.maximum.reduceat(np.where(count(sums) > 0, rows, -1), starts)
    is_new = np.where(overlaps[portions], ~is_matched, rows > last_repeated[portions])

    numbers = (known[is_new] + occurrences(marks[is_new])).astype(np.uint64)
    left = np.concatenate([marks[is_new], moments[is_new], sums[ends][count(sums[ends]) == 0]])
    return replace(events.take(is_new), fingerprints=marks[is_new] + numbers), np.sort(left)
