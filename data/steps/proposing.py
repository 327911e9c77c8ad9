"""What `study.init` proposes for a log: its impressions, its request and its past."""

from typing import Any

import numpy as np
import pyarrow as pa

from data.cache import Cache
from data.dataset import Dataset
from data.guessing import logs
from data.guessing.notation import Guess
from data.guessing.roles import PASSING, UNIQUE
from data.log_options import History, Impressions, PastOptions
from data.options import TableOptions
from data.progress import silent
from data.reading.cells import as_text, clean, matches
from data.reading.table import Layout
from data.shaping.impressions import MARKED_ITEM, are_among, items_of, marks_in, separator_in
from data.sources.user_table import open_files
from data.steps.split_files import files_by_split

_FIRST_ROWS = 1_000


def impressions_in(options: TableOptions) -> Guess[Impressions] | None:
    """Finds out whether the label's column lists items, or a label for each item of a list."""
    if options.impressions or options.positive is not None:
        return None
    tables = open_files(options, files_by_split(options, Cache(silent))[0])
    table = next(iter(tables.values()))
    label = Layout([]).find(options.label, table.inputs)
    if label is None or (block := next(table.blocks(), None)) is None:
        return None
    cells = table.inputs[label](block[0])[:_FIRST_ROWS]
    listed = items_of(cells, separator_in(cells))
    if len(clean(cells).unique()) <= 3 and len(listed[0]) <= len(cells):  # labels, or missing ones
        return None

    def found(reason: str, shown: str, **labels: str) -> Guess[Impressions]:
        item = logs.item_name(shown, table.inputs)
        return Guess(Impressions.model_validate({"shown": shown, "as": item} | labels), reason)

    if len(listed[0]) > len(cells) and matches(as_text(listed[0]), MARKED_ITEM).all():
        return found("the items end in -1 or -0, for a click or none", label)
    others = {name: column(block[0])[:_FIRST_ROWS] for name, column in table.inputs.items()}
    # Times and names hold spaces too, so lists with another mark go first.
    for name, other in sorted(others.items(), key=lambda each: separator_in(each[1]) == " "):
        if name == label or pa.types.is_map(other.type):
            continue
        shown = items_of(other, separator_in(other))
        if len(shown[0]) > 1.5 * len(other) and len(listed[0]):
            listed = items_of(cells, separator_in(cells, marks_in(shown[0])))
            if np.array_equal(shown[1], listed[1]) and len(listed[0].unique()) <= 2:
                return found("each listed item has a label", name, label=label)
            if are_among(listed, shown).mean() >= 0.9:
                return found("the clicked items are among these", name, clicked=label)
    return None


def log_options(asked: TableOptions, plain: Dataset) -> dict[str, Guess[Any]]:
    """Proposes the keys that `asked` leaves out. `plain` was prepared without a past."""
    found, profile, proposed = plain.options, plain.profile, dict[str, Guess[Any]]()
    assert isinstance(found, TableOptions)
    repeating = [name for name, reason in profile.left_out.items() if reason != UNIQUE]
    if request := logs.request_among(repeating):
        proposed["request"] = Guess(request, "named like a request's id")
    sizes = {each.column: each.size for each in profile.fields if each.role == "categorical"}
    passing = [name for name, reason in profile.left_out.items() if reason == PASSING]
    user = found.group or logs.user_among(sizes)
    item = logs.item_among(dict.fromkeys(passing, 0) | sizes)
    item = found.impressions.item if found.impressions else item
    past = asked.past or PastOptions()
    has_times = found.time or found.split.time
    if (
        user
        and item
        and has_times
        and not found.hash_buckets
        and "history" not in past.model_fields_set
    ):
        past = past.model_copy(update={"history": History(of=item, per=user)})
    stated = asked.model_fields_set
    proposed = {key: each for key, each in proposed.items() if key not in stated}
    return proposed | ({"past": Guess(past, "")} if asked.past or "past" not in stated else {})
