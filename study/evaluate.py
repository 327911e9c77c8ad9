"""Measure a run's model on a later labelled file."""

import argparse
import sys
import warnings
from pathlib import Path

from data.errors import DataWarning
from data.options import EvaluationOptions, checked
from study.commands import shell
from study.commands.arguments import add_data_flags, add_model_flags, add_target_flags, data_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument(
        "--input", required=True, metavar="FILE", help="labelled rows that the model has not seen"
    )
    parser.add_argument(
        "--baseline", metavar="COLUMN", help="the scores of another model, to compare with"
    )
    parser.add_argument("--by", metavar="COLUMN", help="also give the figures for each value")
    parser.add_argument(
        "--output",
        metavar="FOLDER",
        help="for evaluation.json and evaluation.html (default: RUN/evaluations/FILE's name)",
    )
    add_target_flags(parser, needs_label=False)
    add_data_flags(parser)


def execute(arguments: argparse.Namespace) -> None:
    options = checked(EvaluationOptions, data_options(arguments)).model_dump(exclude_unset=True)

    from study.api import evaluate_model, load_model

    model = load_model(arguments.run, label=arguments.model, trust_code=arguments.trust_code)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        result = evaluate_model(
            model, arguments.input, baseline=arguments.baseline, by=arguments.by, **options
        )
    for warning in result.summary["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    encoding = sys.stdout.encoding  # which may lack a letter of a segment's name
    print(str(result).encode(encoding, "backslashreplace").decode(encoding), flush=True)
    page = result.save(arguments.output or _default_folder(arguments))
    print(f"\nPage:  {page}\nJSON:  {page.with_suffix('.json')}")


def _default_folder(arguments: argparse.Namespace) -> Path:
    words = "-".join(filter(None, [Path(arguments.input).name, arguments.model]))
    name = "".join(c if c.isalnum() or c in "-=." else "_" for c in words)
    return Path(arguments.run, "evaluations", name.strip(".") or "rows")


if __name__ == "__main__":
    shell.main("evaluate")
