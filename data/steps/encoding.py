"""Encodes all columns, and does so again without the copies if that pass finds some."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from data.progress import Progress
from data.reading.spool import Spool
from data.shaping.originals import LEFT_OUT, are_originals, without_copies
from data.sources import ColumnPlan, DataSource, Planner
from data.steps.assigning import Assignment, Labels
from data.steps.screening import CopyScreen
from data.steps.writing import FieldWriter


def encode_fields(
    source: DataSource,
    spool: Spool,
    labels: Labels,
    assignment: Assignment,
    scratch: Path,
    progress: Progress,
) -> tuple[FieldWriter, list[tuple[str, ColumnPlan]], NDArray[np.bool_] | None]:
    """Returns the fields, each column's plan, and which rows are copies, if the table has any.

    A study leaves those rows out. A refit trains on them.
    """

    def encode(
        features: list[tuple[str, Planner]], split: Assignment, screen: CopyScreen | None
    ) -> tuple[FieldWriter, list[tuple[str, ColumnPlan]]]:
        writer, plans = FieldWriter(Path(tempfile.mkdtemp(dir=scratch)), split.rows(), labels), []
        for number, (name, planner) in enumerate(features):
            progress("Encoding", number / len(features))
            column = spool.column(name)
            may_leak = source.screen_for_leaks and name not in source.trusted
            plans.append((name, writer.add_column(column, planner, may_leak)))
            if screen and plans[-1][1].recipes:
                screen.add(column, tells_label=name in writer.leaks or name in source.trusted)
            del column  # or it would stay in memory while the next one is read
        progress("Encoding", 1.0)
        return writer, plans

    times = assignment.times
    features = [
        (n, source.time_planners.get(n, p) if n in times else p) for n, p in source.features
    ]
    screen = CopyScreen(source, spool, labels, assignment) if source.screen_for_copies else None
    writer, plans = encode(features, assignment, screen)
    if screen is None or (keys := screen.keys_if_copied()) is None:
        return writer, plans, None
    if not source.holds_out:
        return writer, plans, ~are_originals(keys, assignment.moments)
    parts = without_copies(keys, assignment.parts, assignment.split.by)
    # The roles stay, since they say which rows are copies.
    again = [(n, plan.again or p) for (n, p), (_, plan) in zip(features, plans, strict=True)]
    writer, plans = encode(again, replace(assignment, parts=parts), None)
    return writer, plans, (parts == LEFT_OUT) & (assignment.parts != LEFT_OUT)
