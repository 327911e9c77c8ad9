"""Flags that several commands take."""

import argparse
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from study.spec.study import StudySpec

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_PART = r"(\d+(?:\.\d+)?)\s*(s|sec|m|min|h|d)\s*"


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
    if re.fullmatch(f"(?:{_PART})+", text.lower()):
        parts = re.findall(r"([\d.]+)\s*([smhd])", text.lower())
        if total := sum(float(number) * _SECONDS[unit] for number, unit in parts):
            return total
    raise argparse.ArgumentTypeError(f"{text!r} is not a time such as 90s, 45m or 1h30m")


def positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
