"""summary.json: the findings for programs to read."""

import json
from dataclasses import asdict
from typing import Any

from reports.analysis.axes import AxisVerdict
from reports.analysis.cells import Cells
from reports.analysis.finalists import Finalist
from reports.analysis.intervals import Interval
from reports.analysis.paired import Estimate
from reports.findings import answer as sentences
from reports.findings.comparisons import Comparison
from reports.findings.overview import Findings
from reports.findings.saved import Blended, Saved
from reports.findings.verdict import GridVerdict
from reports.records import Objective

FORMAT = 1


def summary_json(found: Findings) -> str:
    study = found.study
    summary = {
        "format": FORMAT,
        "name": study.name,
        "objective": study.objective,
        "margin": study.margin,
        "answer": sentences.answer(found),
        "decisions": study.decisions,
        "warnings": found.warnings,
        "progress": {
            stage: {"done": study.done.get(stage, 0), "planned": planned}
            for stage, planned in study.planned.items()
        },
        "dataset": study.dataset,
        "best": _finalist(found.winner, study.metrics) if found.winner else None,
        "lead": _lead(found),
        "blend": _blend(found, found.blend) if found.blend else None,
        "saved_model": _saved(found, found.saved) if found.saved else None,
        "grid": _grid(found.cells, found.grid, found.axes) if found.cells and found.grid else None,
        "leaderboard": [
            *(_finalist(finalist, study.metrics) for finalist in found.finalists),
            *([_blend_row(found.blend, study.metrics)] if found.blend else []),
        ],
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


def _finalist(finalist: Finalist, metrics: list[Objective]) -> dict[str, Any]:
    return {
        "name": finalist.name,
        "model": finalist.model,
        "params": finalist.params,
        **{f"val_{metric}_when_chosen": finalist.when_chosen(metric).mean for metric in metrics},
        **_figures(finalist, metrics),
    }


def _blend_row(blend: Blended, metrics: list[Objective]) -> dict[str, Any]:
    return {
        "name": blend.name,
        "model": blend.name,
        "params": {},
        **{f"val_{metric}_when_chosen": None for metric in metrics},
        **_figures(blend, metrics),
    }


def _figures(model: Finalist | Blended, metrics: list[Objective]) -> dict[str, Any]:
    calibrated, tested = model.calibration, [*metrics, "group_auc", "normalised_entropy"]
    return {
        **{f"val_{metric}": asdict(model.validation(metric)) for metric in metrics},
        **{f"test_{figure}": asdict(model.test(figure)) for figure in tested},
        "calibration": asdict(calibrated) if calibrated else None,
    }


def _lead(found: Findings) -> dict[str, Any] | None:
    if found.lead is None:
        return None
    return _comparison(found.lead) | {"sentence": sentences.lead(found)}


def _blend(found: Findings, blend: Blended) -> dict[str, Any]:
    return {
        "name": blend.name,
        "sentence": sentences.blend(found),
        "members": [asdict(share) for share in blend.shares],
        **blend.record.model_dump(include={"gain", "flattery", "is_saved"}),
        "rows_per_second": blend.record.scored_rows_per_second,
        "against_winner": {"outcome": blend.outcome, **_differences(blend.differences)},
    }


def _saved(found: Findings, saved: Saved) -> dict[str, Any]:
    return {
        "name": saved.name,
        "trial": saved.trial,
        "sentence": sentences.saved_model(found),
        **{f"test_{metric}": getattr(saved.test, metric) for metric in found.study.metrics},
        "predicted_over_observed": saved.rate.ratio if saved.rate else None,
        "rate_is_off": bool(saved.rate and saved.rate.is_off),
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
        **_differences(comparison.differences),
    }


def _differences(gaps: dict[Objective, Estimate]) -> dict[str, Any]:
    return {
        f"test_{metric}": _interval(gap)
        | {"seeds": gap.seeds, "seed_error": gap.seed_error, "test_error": gap.test_error}
        for metric, gap in gaps.items()
    }


def _interval(interval: Interval) -> dict[str, Any]:
    ends = {"low": interval.low, "high": interval.high, "too_wide": interval.is_too_wide}
    return {"difference": interval.estimate, **ends}
