"""The commented study file that `study.init` prints for a table."""

import json
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

from data.dataset import Dataset
from data.errors import DataError, LeakError
from data.log_options import CLICKED, Impressions, PastOptions
from data.options import ROLES, SplitOptions, TableOptions, checked
from data.prepare import prepare
from data.progress import Progress, silent
from data.reading.table import folded
from data.s3.urls import is_url, spelt
from data.steps.proposing import impressions_in, log_options
from models import catalogue
from study.errors import input_errors
from study.spec.study import absolute

_ROLE_NOTES = {
    "categorical": "One embedding per value.",
    "numeric": "Bucketed by training quantiles; under `scaled`, it scales an embedding.",
    "multi_valued": "Several values per cell, pooled.",
    "dates": "Each gives the weekday, and the hour if it has one.",
    "ignore": "Left out.",
}
_OPTION_KEYS = {*SplitOptions.model_fields, *Impressions.model_fields, "as"}
_AFTER_THE_COLUMNS = Template(Path(__file__).with_name("starter.yaml").read_text("utf-8"))
_LIGHTGBM = """\
  lightgbm:
    extra_trees: [false, true]
    feature_fraction: [0.4, 1.0]
    min_data_per_group: 20
    bagging_fraction: 0.8
    training: {learning_rate: 0.07, max_epochs: 400, patience: 60}  # here an epoch is a tree"""
_CATBOOST = """\
  catboost:
    leaf_estimation_iterations: 1
    training: {learning_rate: 0.08, max_epochs: 800, patience: 80}"""
_SLOW_TREES = "  # On so many rows, CatBoost would take about as long as all the others:\n"
LARGE_ROWS = 200_000  # in training; such a table gets a smaller study
_NO_TREES = "  # To compare with trees, run `pip install 'dcap-study[trees]'` and take these in:\n"


def starter_file(given: Mapping[str, Any], progress: Progress = silent) -> tuple[str, list[str]]:
    """Returns a study file that runs as it is, and its warnings. `given` holds data options."""
    path = Path(str(given["path"])).expanduser()
    path = path if is_url(path) else path.absolute()  # the file may be saved in any folder
    with input_errors():
        options = checked(TableOptions, {**given, "path": spelt(path)})
        joins = [j.model_copy(update={"path": absolute(j.path, Path.cwd())}) for j in options.join]
        dataset, leaks, reasons = _proposed(options.model_copy(update={"join": joins}), progress)
    warnings = [f"Column {name!r} is under `ignore`: {why}." for name, why in leaks.items()]
    warnings += dataset.warnings
    summary = dataset.summary()
    stated = dataset.options.model_dump(exclude_defaults=True, exclude=set[str](ROLES))
    if "impressions" in stated and stated["label"] == CLICKED:
        del stated["label"]
    untimed = {join.path for join in joins if "time" in join.model_fields_set}
    for join in stated.get("join", ()):
        join |= {"time": None} if join["path"] in untimed and "time" not in join else {}
    first = ("path", "label", "impressions", "time", "request")
    keys = [key for key in dict.fromkeys([*first, *stated]) if key in stated]
    plain_keys = [key for key in keys if key not in ("join", "past")]
    lines = [
        f"# {summary['rows']:,} rows, {summary['positives'] / summary['rows']:.1%} positive. "
        "Check each column's role, then:",
        "#   python -m study.run --space THIS_FILE",
        *(line for warning in warnings for line in _comment(f"Warning: {warning}")),
        f"name: {_text(_name_of(path))}",
        "",
        "data:",
        "  kind: table",
        *(_line(f"  {key}: {_text(stated[key])}", reasons.get(key, "")) for key in plain_keys),
        *_join_lines(stated.get("join", []), reasons.get("join", "")),
        *_past_lines(dataset, reasons.get("past", "")),
        *_role_lines(dataset, leaks),
    ]
    rest = _AFTER_THE_COLUMNS.substitute(_models_for(len(dataset.train))).splitlines(keepends=True)
    written = tuple(f"  # {key}:" for key in keys)
    ending = "".join(line for line in rest if not line.startswith(written))
    return "\n".join([*lines, ending]), warnings


def _proposed(
    options: TableOptions, progress: Progress
) -> tuple[Dataset, dict[str, str], dict[str, str]]:
    """Also returns the leaks, and the reason for each key that was guessed."""
    reasons = {}
    if impressions := impressions_in(options):
        options = options.model_copy(update={"impressions": impressions.value, "label": CLICKED})
        reasons["impressions"] = impressions.reason
    plain, leaks = _prepared_without_leaks(options.model_copy(update={"past": None}), progress)
    proposed = log_options(options, plain)
    dataset = plain
    # Each proposal is tried on top of the others, and dropped if the rows don't allow it.
    for key, proposal in proposed.items():
        tried = options.model_copy(update={"past": None, key: proposal.value})
        with suppress(*[DataError] * (key != "past" or not options.past)):
            found = _prepared_without_leaks(tried, progress)
            past = getattr(found[0].options, "past", None)
            if not past or past.keys or options.past:
                dataset, leaks = found
                options = options.model_copy(update={key: proposal.value})
    reasons |= {key: each.reason for key, each in proposed.items()}
    return dataset, leaks, reasons | dataset.reasons


def _prepared_without_leaks(
    options: TableOptions, progress: Progress
) -> tuple[Dataset, dict[str, str]]:
    """Also returns the reason for each column that was moved to `ignore`."""
    leaks: dict[str, str] = {}
    while True:
        try:
            return prepare(options, progress=progress), leaks
        except LeakError as error:
            if leaks.keys() & error.leaks.keys():
                raise
            leaks |= {
                name: f"it {how}, so it is taken for a leak. "
                "If it is known before the click, give it a role and list it under `trusted`"
                for name, how in error.leaks.items()
            }
            moved = set(map(folded, error.leaks))
            lists = {
                key: [name for name in getattr(options, key) if folded(name) not in moved]
                for key in (*ROLES, "keep_last")
            }
            options = options.model_copy(update=lists | {"ignore": [*options.ignore, *error.leaks]})


def _models_for(rows: int) -> dict[str, str]:
    """Seeds differ less on a large table, and each trial costs more."""
    values = {
        "sizes": "[8, 16, 32]",
        "trials": "8",
        "seeds": "max_seeds: 3",
        "trees": f"{_LIGHTGBM}\n{_CATBOOST}",
    }
    if rows > LARGE_ROWS:
        trees = f"{_LIGHTGBM}\n{_SLOW_TREES}{_left_out(_CATBOOST)}"
        values = {"sizes": "[8, 16]", "trials": "4", "seeds": "seeds: 2", "trees": trees}
    if not all(map(find_spec, catalogue.TREES)):
        values["trees"] = _NO_TREES + _left_out(f"{_LIGHTGBM}\n{_CATBOOST}")
    return values


def _left_out(lines: str) -> str:
    return "\n".join(f"  # {line[2:]}" for line in lines.splitlines())


def _line(text: str, comment: str) -> str:
    return f"{text:<24} # {comment}" if comment else text


def _join_lines(joins: list[dict[str, Any]], reason: str) -> list[str]:
    lines = [f"    - {_mapping(join)}" for join in joins]
    return lines and [_line("  join:", reason), *lines]


def _past_lines(dataset: Dataset, reason: str) -> list[str]:
    options = dataset.options
    if not isinstance(options, TableOptions) or not (past := options.past):
        return []
    lines = [_line("  past:", "Counts the earlier rows and their positive rate, for each key.")]
    lines.append(_line("    keys:" + " []" * (not past.keys), reason))
    lines += [f"      - {_text(key)}" for key in past.keys or ()]
    if options.time:
        note = "The time until an event's label is known and counted."
        if past.delay == PastOptions().delay:
            note = f"CHECK: {note} A shorter one gives a better model, and too short a one leaks."
        lines.append(_line(f"    delay: {_text(past.delay)}", note))
    if past.history:
        history = f"    history: {_mapping(past.history.model_dump())}"
        lines.append(_line(history, "each user's last positive items"))
    return lines


def _mapping(values: Mapping[str, object]) -> str:
    """For the keys of options, which need no quotes."""
    return "{" + ", ".join(f"{key}: {_text(each)}" for key, each in values.items()) + "}"


def _role_lines(dataset: Dataset, leaks: dict[str, str]) -> list[str]:
    profile, lines = dataset.profile, []
    notes = profile.left_out | leaks
    for field in profile.fields:
        is_counted = field.role in ("categorical", "multi_valued")
        notes[field.column] = field.reason + f"; {field.size - 1:,} in training" * is_counted
    notes |= {name: f"CHECK: {notes[name]}" for name in profile.doubtful}
    for role in ROLES:
        if names := getattr(dataset.options, role):
            lines.append(_line(f"  {role}:", _ROLE_NOTES[role]))
            lines += [_line(f"    - {_text(name)}", notes.get(name, "")) for name in names]
    return lines


def _text(value: object) -> str:
    """Quotes all text, so that YAML makes no number of 007 and no boolean of `no`."""
    if isinstance(value, dict) and value.keys() <= _OPTION_KEYS:
        return _mapping(value)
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
