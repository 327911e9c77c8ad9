"""Turns what was guessed while a table was encoded into options that state it."""

from collections.abc import Mapping
from typing import Any

from data.encoding.rules import Calendar, Categories, Category
from data.guessing import notation
from data.guessing.notation import Guess
from data.options import ROLES, DataOptions, TableOptions
from data.reading.dates import ISO, UNIX
from data.sources import ColumnPlan, DataSource
from data.steps.assigning import Assignment


def guessed_options(
    options: DataOptions,
    source: DataSource,
    assignment: Assignment,
    plans: Mapping[str, ColumnPlan],
) -> dict[str, Guess[Any]]:
    """With these options in place of their own, `options` give the same data without a guess."""
    if not isinstance(options, TableOptions) or options.stored_fields is not None:
        return {}
    guesses: dict[str, Guess[Any]] = {}
    is_log = source.past or source.request or source.joins
    if is_log and not options.time and (time := source.time or assignment.split.time):
        guesses["time"] = Guess(time, "the rows' times")
    if source.joins != options.join:
        joins = [each.model_dump() for each in source.joins]
        guesses["join"] = Guess(joins, "each by the column that it shares with the rows")
    if options.split.by == "auto":
        split = assignment.split.model_dump(exclude_defaults=True)
        guesses["split"] = Guess(split, assignment.reason)
    found = notation.of_files(source.tables) | _date_format(plans)
    # A point is the usual mark, and a file that shows none must not get another file's.
    if {table.decimal for table in source.tables} != {","}:
        found.pop("decimal", None)
    guesses |= {key: each for key, each in found.items() if getattr(options, key) is None}
    guesses |= _value_separator(plans)
    for role in ROLES:
        if names := [n for n, plan in plans.items() if plan.guess and plan.guess.value == role]:
            guesses[role] = Guess(getattr(options, role) + names, "")
    return guesses


def _date_format(plans: Mapping[str, ColumnPlan]) -> dict[str, Guess[str]]:
    """One option covers all columns, so it is stated only if it changes none of them."""
    rules = [recipe.rule for plan in plans.values() for recipe in plan.recipes]
    formats = {rule.date_format for rule in rules if isinstance(rule, Calendar | Category)}
    formats -= {None, ISO, UNIX}
    if len(formats) != 1 or any(plan.has_dates_as_text for plan in plans.values()):
        return {}
    return {"date_format": Guess(str(formats.pop()), "the only format that fits the dates")}


def _value_separator(plans: Mapping[str, ColumnPlan]) -> dict[str, Guess[Any]]:
    lists = {
        name: recipe.rule.separator
        for name, plan in plans.items()
        for recipe in plan.recipes
        if isinstance(recipe.rule, Categories)
    }
    if not any(plans[name].guess and getattr(plans[name].guess, "separator", "") for name in lists):
        return {}
    return {"value_separator": Guess(lists, "as the lists show")}
