"""The commented study file that `study.init` prints for a table."""

import json
import math
import textwrap
from pathlib import Path

from pydantic import ValidationError

from data.dataset import Profile
from data.options import ROLES, TableOptions
from data.prepare import preview
from data.progress import Progress
from study.errors import InputError, input_errors

_ROLE_NOTES = {
    "categorical": "One embedding per value.",
    "numeric": "Bucketed by training quantiles; under `scaled`, it scales an embedding.",
    "multi_valued": 'Several values per cell, pooled; `value_separator` is "|".',
    "dates": "Each gives the weekday, and the hour if it has one.",
    "ignore": "Left out.",
}
_STEPS_PER_EPOCH = 100
_AFTER_THE_COLUMNS = """\
  # min_count: 5         # categories seen fewer times in training become unknown
  # sample: 0.1          # a seeded fraction of the rows, for a quick study
  # group: user          # the column of users, for per-user AUC
  # split: {{by: time, column: day}}  # or `group`, `order`, `files`; by default random, 80/10/10

models:                  # a list is a choice, {{min, max}} a range, and a scalar is fixed
  dcap:
    heads: [1, 2, 4]
    layers: {{min: 1, max: 3}}
    embedding_size: [8, 16]
  # lr: {{}}               # each further model gets as many trials, and a line in the leaderboard

training:
  learning_rate: {{min: 3e-4, max: 3e-3, log: true}}
  batch_size: {batch_size}
  max_epochs: 20
  patience: 2            # epochs without a better validation AUC before a trial stops

search:
  trials: 20             # per model
confirm:
  seeds: 3               # the winner is retrained on fresh seeds; only these runs see the test rows
"""


def starter_file(
    table: str,
    label: str,
    *,
    positive: str | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> str:
    """The whole table is read, so that the file runs as it is and bad rows are found now."""
    path = Path(table).expanduser().absolute()  # the file may be saved in any folder
    given = {"path": str(path), "label": label, "positive": positive, "encoding": encoding}
    given = {key: value for key, value in given.items() if value is not None}
    try:
        options = TableOptions.model_validate(given)
    except ValidationError as failure:
        mistake = failure.errors()[0]
        rule = mistake["msg"].removeprefix("Value error, ")
        raise InputError(f"--{mistake['loc'][0]} {mistake['input']!r}: {rule}") from None
    with input_errors():
        profile, warnings = preview(options, progress=progress)

    rows = sum(split.rows for split in profile.splits)
    positives = sum(split.positives for split in profile.splits)
    lines = [
        f"# {rows:,} rows, {positives / rows:.1%} positive. Check each column's role, then:",
        "#   python -m study.run --space THIS_FILE",
        *(line for warning in warnings for line in _comment(f"Warning: {warning}")),
        f"name: {_text(_name_of(path))}",
        "",
        "data:",
        "  kind: table",
        *(f"  {key}: {_text(str(value))}" for key, value in given.items()),
        *_role_lines(profile),
    ]
    return "\n".join([*lines, _AFTER_THE_COLUMNS.format(batch_size=_batch_size(rows))])


def _role_lines(profile: Profile) -> list[str]:
    notes: dict[str, dict[str, str]] = {role: {} for role in ROLES}
    for field in profile.fields:
        note = field.reason
        if field.role in ("categorical", "multi_valued"):
            note += f"; {field.size - 1:,} in training"
        notes[field.role][field.column] = note
    notes["ignore"] = profile.left_out
    lines = []
    for role, columns in notes.items():
        if columns:
            lines.append(f"  {role + ':':<22} # {_ROLE_NOTES[role]}")
            lines += [f"    - {_text(name):<18} # {note}" for name, note in columns.items()]
    return lines


def _text(value: str) -> str:
    """In double quotes, so that YAML makes no number of 007 and no boolean of `no`."""
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)


def _comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="# ", subsequent_indent="#   ")


def _name_of(path: Path) -> str:
    """It names the run folder, so a glob's marks have to go."""
    stem = "".join(c for c in path.name.split(".")[0] if c.isalnum() or c in " -_")
    return stem[:100].strip(" -_") or "table"


def _batch_size(rows: int) -> int:
    """The paper's 4096 would leave a small table a handful of steps per epoch."""
    return min(4096, max(32, 1 << int(math.log2(max(1, rows / _STEPS_PER_EPOCH)))))
