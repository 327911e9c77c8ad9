"""Encodes all columns, and does so again without the copies if that pass finds some."""

import tempfile
from dataclasses import replace
from pathlib import Path

from data.progress import Progress
from data.reading.spool import Spool
from data.shaping.copies import LEFT_OUT, CopyTest, without_copies
from data.sources import ColumnPlan, DataSource, Planner
from data.steps.assigning import Assignment, Labels
from data.steps.writing import FieldWriter


def encode_fields(
    source: DataSource,
    spool: Spool,
    labels: Labels,
    assignment: Assignment,
    scratch: Path,
    progress: Progress,
) -> tuple[FieldWriter, list[tuple[str, ColumnPlan]], int]:
    """Returns the fields, each column's plan, and the number of copies that were left out."""
    tested: list[str] = []

    def encode(
        features: list[tuple[str, Planner]], split: Assignment, test: CopyTest | None
    ) -> tuple[FieldWriter, list[tuple[str, ColumnPlan]]]:
        writer, plans = FieldWriter(Path(tempfile.mkdtemp(dir=scratch)), split.rows(), labels), []
        for number, (name, planner) in enumerate(features):
            progress("Encoding", number / len(features))
            column = spool.column(name)
            may_leak = source.screen_for_leaks and name not in source.trusted
            plans.append((name, writer.add_column(column, planner, may_leak)))
            # Beside a column that gives the label away, all rows that are alike look like copies.
            tells_label = name in writer.leaks or name in source.trusted
            if test and plans[-1][1].recipes and not tells_label:
                test.add(column.codes)
                tested.append(name)
            del column  # or it would stay in memory while the next one is read
        progress("Encoding", 1.0)
        return writer, plans

    times = assignment.split.columns if assignment.split.by != "group" else []
    features = [
        (n, source.time_planners.get(n, p) if n in times else p) for n, p in source.features
    ]
    test = CopyTest(assignment.parts, labels) if source.screen_for_copies else None
    writer, plans = encode(features, assignment, test)
    if test is None:
        return writer, plans, 0
    used = [name for name, plan in plans if plan.recipes]
    # Rows of different moments or users are no copies, even where those columns give no field.
    marks = [name for name in (*times, source.group) if name and name not in tested]
    for name in marks:
        test.add(spool.column(name).codes)
    if not test.finds_copies(lambda: (spool.column(name).codes for name in tested + marks)):
        return writer, plans, 0
    parts = without_copies(
        lambda: (spool.column(name).codes for name in dict.fromkeys(used + marks)),
        assignment.parts,
        labels,
        is_random=assignment.split.by == "random",
    )
    # The roles stay, since they say which rows are copies.
    again = [(n, plan.again or p) for (n, p), (_, plan) in zip(features, plans, strict=True)]
    writer, plans = encode(again, replace(assignment, parts=parts), None)
    return writer, plans, int((parts == LEFT_OUT).sum())
