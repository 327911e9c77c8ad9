"""The commented study file that `study.init` prints for a table."""

import json
import textwrap
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

from data.dataset import SPLITS, Profile
from data.options import ROLES
from data.progress import Progress, silent
from data.starter import guess_options
from models import catalogue
from study.errors import input_errors

_ROLE_NOTES = {
    "categorical": "One embedding per value.",
    "numeric": "Bucketed by training quantiles; under `scaled`, it scales an embedding.",
    "multi_valued": "Several values per cell, pooled.",
    "dates": "Each gives the weekday, and the hour if it has one.",
    "ignore": "Left out.",
}
_AFTER_THE_COLUMNS = Template(Path(__file__).with_name("starter.yaml").read_text("utf-8"))
_TREES = """\
  lightgbm:
    extra_trees: [false, true]
    feature_fraction: [0.4, 1.0]
    min_data_per_group: 20
    bagging_fraction: 0.8
    training: {learning_rate: 0.07, max_epochs: 400, patience: 60}  # here an epoch is a tree
  catboost:
    leaf_estimation_iterations: 1
    training: {learning_rate: 0.08, max_epochs: 800, patience: 80}"""
_NO_TREES = "  # To compare with trees, run `pip install 'dcap-study[trees]'` and take these in:\n"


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
    rest = _AFTER_THE_COLUMNS.substitute(trees=_tree_models()).splitlines(keepends=True)
    written = tuple(f"  # {key}:" for key in options)
    ending = "".join(line for line in rest if not line.startswith(written))
    return "\n".join([*lines, ending]), starter.warnings


def _tree_models() -> str:
    if all(map(find_spec, catalogue.TREES)):
        return _TREES
    return _NO_TREES + "\n".join(f"  # {line[2:]}" for line in _TREES.splitlines())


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
