"""The last lines of a command that has trained or reported."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from reports.wording.phrases import METRICS, counted, gap, score, split_size

if TYPE_CHECKING:
    from study.results.result import StudyResult
    from study.spec.study import StudySpec
    from study.store.records import Command


def print_result(result: "StudyResult") -> None:
    from study.watching.console import counts_text

    summary = result.summary
    for warning in summary["warnings"]:
        print(f"Warning: {warning}", file=sys.stderr)
    if not result.finished:
        print(f"So far:  {counts_text(*result._run.plan.counts())}")
    if grid := summary["grid"]:
        for axis in grid["axes"].values():
            print(f"Axis:    {axis['verdict']}. {axis['sentence']}")
        if not grid["axes"]:
            label = f"{grid['verdict']}. " if result.finished else ""
            print(f"Grid:    {label}{grid['sentence']}")
    for sentence in summary["decisions"]:
        print(f"Note:    {sentence}")
    if best := summary["best"]:
        title = "Winner" if result.finished or best["test_auc"]["n"] else "Leader"
        print(f"{title}:  {result._run.spec.spaces[best['model']].described(best['params'])}")
        split, title = ("test", "Test:") if best["test_auc"]["n"] else ("val", "Validation:")
        if seeds := best[f"{split}_auc"]["n"]:
            metrics = result._run.study.metrics
            figures = (f"{METRICS[each]} {_figure(best[f'{split}_{each}'])}" for each in metrics)
            size = split_size(summary["dataset"], "test" if split == "test" else "validation")
            basis = "; ".join(filter(None, [counted(seeds, "seed"), size]))
            print(f"{title:8} {', '.join(figures)} ({basis})")
    for title, key in (("Lead:", "lead"), ("Blend:", "blend"), ("Saved:", "saved_model")):
        if summary[key]:
            print(f"{title:9}{summary[key]['sentence']}")
    print(f"Report:  {result.report}")


def _figure(estimate: Mapping[str, Any]) -> str:
    return score(estimate["mean"]) + (f" ± {gap(estimate['sd'])}" if estimate["n"] > 1 else "")


def conduct_and_print(
    spec: "StudySpec", path: Path, command: "Command", command_line: str, **options: Any
) -> None:
    """Runs a study for a command. If it is cut short, says how to go on with it."""
    from study.pipeline import conduct

    if options["in_process"]:
        from models.fast.allocator import keep_freed_memory

        keep_freed_memory()  # the Python API doesn't, since it would affect the caller's process
    try:
        result = conduct(spec, path, command, **options)
    except KeyboardInterrupt:
        if (report := path / "report.html").exists():
            print(f"Report:  {report}", flush=True)
        print(f"Interrupted. To go on:\n  {command_line}", file=sys.stderr)
        raise
    print_result(result)
    if not result.finished:
        print(f"The time budget is spent. To go on:\n  {command_line}", file=sys.stderr)
