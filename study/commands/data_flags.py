"""`--set data.KEY=VALUE` for the commands that read data without a study file."""

import argparse
from typing import Any

from study.errors import InputError


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="data.KEY=VALUE",
        help="a data option as in a study file, such as data.separator=';'; may be repeated",
    )
    parser.add_argument("--encoding", help="short for --set data.encoding=ENCODING")


def data_options(arguments: argparse.Namespace) -> dict[str, Any]:
    from study.spec.document import StudyDocument

    document = StudyDocument.of(
        {"data": {"encoding": arguments.encoding} if arguments.encoding else {}}
    )
    for assignment in arguments.set:
        if not assignment.lstrip().startswith("data."):
            raise InputError(f"--set {assignment}: this command takes only data.KEY=VALUE")
        document.assign(assignment)
    return dict(document.content["data"])
