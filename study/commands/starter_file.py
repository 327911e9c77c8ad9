"""The commented study file that `study.init` prints for a table."""

import json
import math
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from data.dataset import SPLITS
from data.options import ROLES
from data.profile import Profile
from data.progress import Progress, silent
from data.starter import guess_options
from study.errors import input_errors

_ROLE_NOTES = {
    "categorical": "One embedding per value.",
    "numeric": "Bucketed by training quantiles; under `scaled`, it scales an embedding.",
    "multi_valued": "Several values per cell, pooled.",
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
  trials: 20             # per model, at most
  stop_early: true       # it ends once more trials are unlikely to gain the margin of 0.001 AUC
  asha: {{grace_epochs: auto}}  # stops the trials that are clearly behind
grid:                    # do layers and heads matter?
  seeds: auto            # every cell gets more seeds until both have a verdict; 0 skips this
  max_seeds: 4
  at: cheapest
confirm:
  seeds: auto            # finalists are retrained on fresh seeds; only these runs see the test rows
"""


def starter_file(given: Mapping[str, Any], progress: Progress = silent) -> tuple[str, list[str]]:
    """Returns a study file that runs as it is, and its warnings. `given` holds data options."""
    path = Path(str(given["path"])).expanduser().absolute()  # the file may be saved in any folder
    given = {**given, "path": str(path)}
    with input_errors():
        starter = guess_options(given, progress)

    rows = sum(split.rows for split in starter.profile.splits)
    positives = sum(split.positives for split in starter.profile.splits)
    options = {key: (value, "") for key, value in given.items() if key not in (*ROLES, "kind")}
    options |= starter.guesses
    lines = [
        f"# {rows:,} rows, {positives / rows:.1%} positive. Check each column's role, then:",
        "#   python -m study.run --space THIS_FILE",
        *(line for warning in starter.warnings for line in _comment(f"Warning: {warning}")),
        f"name: {_text(_name_of(path))}",
        "",
        "data:",
        "  kind: table",
        *(_line(f"  {key}: {_text(value)}", reason) for key, (value, reason) in options.items()),
        *_role_lines(starter.profile),
    ]
    rest = _AFTER_THE_COLUMNS.format(batch_size=_batch_size(rows)).splitlines(keepends=True)
    written = tuple(f"  # {key}:" for key in options)
    ending = "".join(line for line in rest if not line.startswith(written))
    return "\n".join([*lines, ending]), starter.warnings


def _line(text: str, comment: str) -> str:
    return f"{text:<24} # {comment}" if comment else text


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


def _text(value: object) -> str:
    """Quotes all text, so that YAML makes no number of 007 and no boolean of `no`."""
    if isinstance(value, dict) and all(
        key in ("by", "column", "fractions", *SPLITS) for key in value
    ):
        return "{" + ", ".join(f"{key}: {_text(each)}" for key, each in value.items()) + "}"
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)


def _comment(text: str) -> list[str]:
    return textwrap.wrap(
        text, 100, initial_indent="# ", subsequent_indent="#   ", break_on_hyphens=False
    )


def _name_of(path: Path) -> str:
    """Returns a name for the study and its run folder, without the marks of a glob."""
    stem = "".join(c for c in path.name.split(".")[0] if c.isalnum() or c in " -_")
    return stem[:100].strip(" -_") or "table"


def _batch_size(rows: int) -> int:
    """Lowers the paper's 4096 for a small table, which would get few steps per epoch."""
    return min(4096, max(32, 1 << int(math.log2(max(1, rows / _STEPS_PER_EPOCH)))))
