"""summary.json: the findings for programs to read."""

import json
from dataclasses import asdict
from typing import Any

from reports.findings.answer import answer
from reports.findings.axes import AxisVerdict
from reports.findings.comparisons import Comparison
from reports.findings.finalists import Finalist
from reports.findings.grid import Cells
from reports.findings.overview import Findings
from reports.findings.verdict import GridVerdict
from reports.statistics.seeds import Interval

FORMAT = 1


def summary_json(found: Findings) -> str:
    study = found.study
    summary = {
        "format": FORMAT,
        "name": study.name,
        "objective": study.objective,
        "margin": study.margin,
        "answer": answer(found),
        "decisions": study.decisions,
        "warnings": found.warnings,
        "progress": {
            stage: {"done": study.done.get(stage, 0), "planned": planned}
            for stage, planned in study.planned.items()
        },
        "dataset": study.dataset,
        "best": _finalist(found.winner) if found.winner else None,
        "grid": _grid(found.cells, found.grid, found.axes) if found.cells and found.grid else None,
        "leaderboard": [_finalist(finalist) for finalist in found.finalists],
        "reference": found.reference.name if found.reference else None,
        "against_reference": [_comparison(comparison) for comparison in found.against_reference],
        "comparisons": [_comparison(comparison) for comparison in found.comparisons],
        "configurations_scored_on_test": study.configurations_scored_on_test,
        "importance": {model: asdict(shares) for model, shares in found.importances.items()},
        "pruning": [asdict(audit) for audit in found.audits],
        "versions": study.environment.get("versions", {}),
        "hardware": study.environment.get("hardware", {}),
    }
    return json.dumps(summary, indent=2, allow_nan=False) + "\n"


def _finalist(finalist: Finalist) -> dict[str, Any]:
    calibrated = finalist.calibration
    return {
        "name": finalist.name,
        "model": finalist.model,
        "params": finalist.params,
        "val_auc": asdict(finalist.validation("auc")),
        "val_logloss": asdict(finalist.validation("logloss")),
        "val_auc_when_chosen": finalist.when_chosen("auc").mean,
        "val_logloss_when_chosen": finalist.when_chosen("logloss").mean,
        "test_auc": asdict(finalist.test("auc")),
        "test_logloss": asdict(finalist.test("logloss")),
        "test_group_auc": asdict(finalist.test("group_auc")),
        "test_normalised_entropy": asdict(finalist.test("normalised_entropy")),
        "calibration": asdict(calibrated) if calibrated else None,
    }


def _grid(cells: Cells, grid: GridVerdict, axes: list[AxisVerdict]) -> dict[str, Any]:
    judgement = grid.judgement
    return {
        "axes": {axis.name: asdict(axis) for axis in axes},
        "rounds": cells.rounds,
        "verdict": grid.verdict,
        "p_value": judgement.p_value if judgement else None,
        "sentence": grid.sentence,
        "model": cells.layout.model,
        "rows": cells.layout.rows,
        "columns": cells.layout.columns,
        "seeds": cells.seeds,
        "difference": judgement.difference if judgement else None,
        "largest_difference": judgement.largest_difference if judgement else None,
        "noise": judgement.noise if judgement else None,
        "seeds_needed": grid.seeds_needed,
        "best": cells.at[grid.best].params if grid.best else None,
        "tied_with_best": [cells.at[position].params for position in grid.tied],
        "recommended": cells.at[grid.recommended].params if grid.recommended else None,
        "effects": {
            e.name: {"best": e.best, "worst": e.worst, **_interval(e.size), "p_value": e.p_value}
            for e in grid.effects
        },
        "interaction_p_value": grid.interaction_p_value,
    }


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return {
        "first": comparison.first.name,
        "second": comparison.second.name,
        "outcome": comparison.outcome,
        **{
            f"test_{metric}": _interval(gap)
            | {"seeds": gap.seeds, "seed_error": gap.seed_error, "test_error": gap.test_error}
            for metric, gap in comparison.differences.items()
        },
    }


def _interval(interval: Interval) -> dict[str, Any]:
    ends = {"low": interval.low, "high": interval.high, "too_wide": interval.is_too_wide}
    return {"difference": interval.estimate, **ends}
