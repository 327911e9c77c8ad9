"""Measure a run's model on a later labelled file, or check it against the last model."""

import argparse
import json
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data.errors import DataWarning
from data.options import EvaluationOptions, checked
from data.s3.copies import fetch
from data.s3.urls import is_url, spelt
from study.commands import shell
from study.commands.arguments import (
    add_data_flags,
    add_log_flag,
    add_model_flags,
    add_target_flags,
    data_options,
    positive,
)
from study.errors import InputError

if TYPE_CHECKING:
    from study.serving.backtesting import BacktestResult
    from study.serving.evaluating import EvaluationResult

_QUESTION = (
    "path",
    "model",
    "baseline",
    "against",
    "by",
    "label",
    "positive",
    "group",
    "request",
    "weight",
    "negative_rate",
)
_COMPARING = "against", "baseline", "by", "margin", "log"
FAILED_CHECK = 3  # the exit status
_LONGEST_NAME = 200  # bytes; file systems allow 255


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_argument("--input", metavar="FILE", help="labelled rows that the model has not seen")
    parser.add_argument(
        "--backtest",
        type=positive,
        metavar="N",
        help="replay the nightly job over the last N periods of the study's log, or of --input",
    )
    parser.add_argument("--period", metavar="TIME", help="their length (default: 1d)")
    parser.add_argument(
        "--baseline", metavar="COLUMN", help="the scores of another model, to compare with"
    )
    parser.add_argument(
        "--against",
        metavar="OLD",
        help=f"a run or refit to compare with; the exit status is {FAILED_CHECK} if RUN is worse",
    )
    parser.add_argument(
        "--margin", type=float, help="how much worse than OLD it may be (default: as in its study)"
    )
    add_log_flag(parser, "earlier labelled rows, which bring the model's past up to date")
    parser.add_argument("--by", metavar="COLUMN", help="also give the figures for each value")
    parser.add_argument(
        "--output",
        metavar="FOLDER",
        help="for evaluation.json and evaluation.html (default: RUN/evaluations/FILE's name)",
    )
    add_target_flags(parser, needs_label=False)
    add_data_flags(parser)


def execute(arguments: argparse.Namespace) -> None:
    if arguments.backtest:
        _backtest(arguments)
        return
    if arguments.period:
        raise InputError("--period is the length of the periods of --backtest")
    if not arguments.input:
        raise InputError("name the labelled rows with --input, or ask for a --backtest")
    options = checked(EvaluationOptions, data_options(arguments)).model_dump(exclude_unset=True)

    from study.api import evaluate_model, load_model

    model = load_model(arguments.run, label=arguments.model, trust_code=arguments.trust_code)
    if arguments.against:
        options["against"] = load_model(arguments.against, trust_code=arguments.trust_code)
    options |= {name: getattr(arguments, name) for name in ("baseline", "by", "margin", "log")}
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        result = evaluate_model(model, arguments.input, **options)
    _show(result)
    _save(result, arguments.output or _default_folder(arguments, result.summary))
    if result.passed is False:
        sys.exit(FAILED_CHECK)


def _backtest(arguments: argparse.Namespace) -> None:
    given = [name for name in _COMPARING if getattr(arguments, name) is not None]
    if given := given + list(data_options(arguments)):
        raise InputError(f"--backtest reads the log as its study did, and takes no `{given[0]}`")

    from study.api import backtest_model

    result = backtest_model(
        arguments.run,
        arguments.backtest,
        period=arguments.period,
        data=arguments.input,
        label=arguments.model,
        trust_code=arguments.trust_code,
    )
    _show(result)
    name = _safe("backtest", str(arguments.backtest), arguments.period, arguments.model)
    _save(result, arguments.output or Path(arguments.run, "evaluations", name))


def _show(result: "EvaluationResult | BacktestResult") -> None:
    for warning in result.summary["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    encoding = sys.stdout.encoding  # which may lack a letter of a segment's name
    print(str(result).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def _save(result: "EvaluationResult | BacktestResult", folder: str | Path) -> None:
    page = result.save(folder)
    print(f"\nPage:  {spelt(page)}\nJSON:  {spelt(page.with_suffix('.json'))}", flush=True)


def _safe(*parts: str | None) -> str:
    words = "-".join(filter(None, parts))
    name = "".join(c if c.isalnum() or c in "-=." else "_" for c in words).strip(".") or "rows"
    return name.encode()[-_LONGEST_NAME:].decode(errors="ignore")


def _default_folder(arguments: argparse.Namespace, summary: dict[str, Any]) -> Path:
    """A folder named after the input. An evaluation replaces only one of the same question."""
    input = Path(arguments.input)
    partitions = [part for part in input.parent.parts if "=" in part]
    name = _safe(*partitions, input.name, arguments.model)
    folder, number = Path(arguments.run, "evaluations", name).expanduser(), 1
    while _is_taken(folder, summary):
        number += 1
        folder = folder.with_name(f"{name}-{number}")
    return folder


def _is_taken(folder: Path, summary: dict[str, Any]) -> bool:
    """Claims a free folder, so that evaluations which run at the same time never share one."""
    file = folder / "evaluation.json"
    if is_url(file) and not (file := fetch(file)).exists():
        return False
    try:
        file.parent.mkdir(parents=True)
    except FileExistsError:
        with suppress(OSError, ValueError, AttributeError):
            earlier = json.loads(file.read_text(encoding="utf-8"))
            return any(earlier.get(key) != summary[key] for key in _QUESTION)
        return True
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}. Use --output.") from None
    return False


if __name__ == "__main__":
    shell.main("evaluate")
