"""The data options of a study that goes on in its folder."""

from collections.abc import Mapping
from typing import Any

from data.options import ROLES, DataOptions, SplitOptions, TableOptions, separator_of


def from_format_2(data: Mapping[str, Any], fields: Mapping[str, int]) -> dict[str, Any]:
    """Writes out what the `data` block of a stored study of format 1 or 2 left unsaid.

    `fields` has the size of each field that the study was trained on.
    """
    if data["kind"] == "synthetic":
        return dict(data)
    unsaid: dict[str, Any] = {"past": None}
    unsaid |= {} if data["kind"] == "movielens" else {"negative_rate": 1.0}
    if data["kind"] == "table":
        named = {name for role in ROLES for name in data[role]}
        named |= {f"{name}.{part}" for name in data["dates"] for part in ("weekday", "hour")}
        without_role = {name: size for name, size in fields.items() if name not in named}
        unsaid |= {"weight": None, "keep_last": [], "trusted": [], "stored_fields": without_role}
        unsaid |= dict.fromkeys(("request", "impressions", "time")) | {"join": []}
    return unsaid | dict(data) | {"split": {"at": None, "min_positives": 0} | data["split"]}


def with_stored(options: DataOptions, stored: DataOptions) -> DataOptions:
    """Gives each key, and each column, that a study file leaves out its stored value."""
    if type(options) is not type(stored):
        return options
    values = {key: value for key, value in stored if key not in options.model_fields_set}
    if hasattr(options, "split") and hasattr(stored, "split"):
        values["split"] = _split(options.split, stored.split)
    if isinstance(options, TableOptions) and isinstance(stored, TableOptions):
        values |= _columns(options, stored)
    past, stored_past = (getattr(each, "past", None) for each in (options, stored))
    if past and stored_past:  # its keys may have been chosen
        given = {key: getattr(past, key) for key in past.model_fields_set}
        values["past"] = stored_past.model_copy(update=given)
    return options.model_copy(update=values)


def _split(split: SplitOptions, stored: SplitOptions) -> SplitOptions:
    given = split.model_dump(exclude_unset=True)
    if split.by == "auto":
        given["by"] = stored.by
    if given.keys() & {"at", "fractions"}:  # either one replaces the other
        given |= {"at": split.at, "fractions": split.fractions}
    try:
        return SplitOptions(**stored.model_dump() | given) if given["by"] == stored.by else split
    except ValueError:  # it asks for another kind of split than the stored one
        return split


def _columns(options: TableOptions, stored: TableOptions) -> dict[str, Any]:
    own = {role: getattr(options, role) for role in ROLES}
    named = [
        options.label,
        options.weight or "",
        options.request or "",
        *(name for role in ROLES for name in own[role]),
    ]
    taken = {name.casefold() for name in named}
    values: dict[str, Any] = {
        role: own[role] + [name for name in getattr(stored, role) if name.casefold() not in taken]
        for role in ROLES
    }
    if "value_separator" in options.model_fields_set:
        given, marks = options.value_separator, {}
        for name in values["multi_valued"]:
            is_stated = name in (given if isinstance(given, dict) else options.multi_valued)
            marks[name] = separator_of(name, given if is_stated else stored.value_separator)
        if any(mark != separator_of(name, given) for name, mark in marks.items()):
            values["value_separator"] = marks
    return values
