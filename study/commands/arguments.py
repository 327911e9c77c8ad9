"""Flags that several commands take."""

import argparse
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from data.option_types import seconds_in
from study.errors import InputError

if TYPE_CHECKING:
    from study.spec.study import StudySpec


def add_study_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--space", required=True, metavar="FILE", help="a study file, or a shipped file's name"
    )
    parser.add_argument("--data", metavar="PATH", help="the data, in place of the file's data.path")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="overrides a key of the file, as in search.trials=10; may be repeated",
    )


def spec_from(arguments: argparse.Namespace) -> "StudySpec":
    from study.spec.load import load_spec

    return load_spec(arguments.space, arguments.data, arguments.set)


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder, or its model/ folder")
    parser.add_argument(
        "--model", metavar="LABEL", help="a finalist, or `blend`, in place of the saved model"
    )
    parser.add_argument(
        "--trust-code",
        action="store_true",
        help="run the model's own Python file, though it was not trained on this machine",
    )


def seconds(text: str) -> float:
    with suppress(ValueError):
        if total := seconds_in(text):
            return total
    raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90s, 45m or 1h30m")


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


# These flags are short for `--set data.KEY=VALUE`.
_SHORT_FLAGS = ("label", "positive", "group", "request", "weight", "negative_rate", "encoding")


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="data.KEY=VALUE",
        help="a data option as in a study file, such as data.separator=';'; may be repeated",
    )
    parser.add_argument("--encoding", help="short for --set data.encoding=ENCODING")


def add_target_flags(parser: argparse.ArgumentParser, *, needs_label: bool) -> None:
    parser.add_argument(
        "--label",
        required=needs_label,
        metavar="COLUMN",
        help="the column to predict; without a header, its position from 0",
    )
    parser.add_argument(
        "--positive", metavar="VALUE", help="the positive label, or a threshold such as '> 3'"
    )
    parser.add_argument("--group", metavar="COLUMN", help="the column of users")
    parser.add_argument(
        "--request", metavar="COLUMN", help="the column that one request's rows share"
    )
    parser.add_argument("--weight", metavar="COLUMN", help="the column of row weights")
    add_negative_rate_flag(parser, "the rows")


def add_negative_rate_flag(parser: argparse.ArgumentParser, rows: str) -> None:
    parser.add_argument(
        "--negative-rate",
        type=float,
        metavar="SHARE",
        help=f"the share of the log's negatives that {rows} hold, such as 0.1; 1 means all",
    )


def add_log_flag(parser: argparse.ArgumentParser, help: str) -> None:
    parser.add_argument("--log", nargs="+", action="extend", metavar="FILES", help=help)


def data_options(arguments: argparse.Namespace) -> dict[str, Any]:
    from study.spec.document import StudyDocument

    short = {key: getattr(arguments, key, None) for key in _SHORT_FLAGS}
    document = StudyDocument.of({"data": {k: v for k, v in short.items() if v is not None}})
    for assignment in arguments.set:
        if not assignment.lstrip().startswith("data."):
            raise InputError(f"--set {assignment}: this command takes only data.KEY=VALUE")
        document.assign(assignment)
    return dict(document.content["data"])
