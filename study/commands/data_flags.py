"""`--set data.KEY=VALUE` for the commands that read data without a study file."""

import argparse
from typing import Any

from study.errors import InputError

# These flags are short for `--set data.KEY=VALUE`.
_SHORT_FLAGS = ("label", "positive", "group", "weight", "negative_rate", "encoding")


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
    parser.add_argument("--weight", metavar="COLUMN", help="the column of row weights")
    parser.add_argument(
        "--negative-rate",
        type=float,
        metavar="SHARE",
        help="the share of the log's negatives that the rows hold, such as 0.1",
    )


def data_options(arguments: argparse.Namespace) -> dict[str, Any]:
    from study.spec.document import StudyDocument

    short = {key: getattr(arguments, key, None) for key in _SHORT_FLAGS}
    document = StudyDocument.of({"data": {k: v for k, v in short.items() if v is not None}})
    for assignment in arguments.set:
        if not assignment.lstrip().startswith("data."):
            raise InputError(f"--set {assignment}: this command takes only data.KEY=VALUE")
        document.assign(assignment)
    return dict(document.content["data"])
