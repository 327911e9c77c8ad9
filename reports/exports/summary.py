"""summary.json: the findings for programs to read."""

import json
from dataclasses import asdict
from typing import Any

from reports.analysis.comparisons import Blended, Comparison, Saved
from reports.analysis.finalists import Finalist
from reports.analysis.findings import Findings
from reports.analysis.grid.verdicts import AxisVerdict, GridVerdict
from reports.analysis.intervals import Interval
from reports.analysis.paired import Estimate
from reports.analysis.past import PastWorth
from reports.analysis.search import PruningAudit
from reports.inputs import Study
from reports.records import Objective, direction
from reports.wording import answer as sentences
from reports.wording.advice import next_flags
from reports.wording.grid import axis_sentence, grid_sentence
from reports.wording.warnings import eagerness, warnings

FORMAT = 1


def summary_json(found: Findings) -> str:
    study = found.study
    summary = {
        "format": FORMAT,
        "name": study.name,
        "objective": study.objective,
        "margin": study.margin,
        "answer": sentences.answer(found),
        "next_flags": next_flags(found),
        "decisions": study.decisions,
        "warnings": warnings(found),
        "progress": {
            stage: {"done": study.done.get(stage, 0), "planned": planned}
            for stage, planned in study.planned.items()
        },
        "dataset": study.dataset,
        "best": _finalist(found.winner, study.recorded) if found.winner else None,
        "lead": _lead(found),
        "blend": _blend(found, found.blend) if found.blend else None,
        "past": _past(found, found.past) if found.past else None,
        "saved_model": _saved(found, found.saved) if found.saved else None,
        "grid": _grid(study, found.maps) if found.grid else None,
        "leaderboard": [
            *(_finalist(finalist, study.recorded) for finalist in found.finalists),
            *([_blend_row(found.blend, study.recorded)] if found.blend else []),
        ],
        "reference": found.reference.name if found.reference else None,
        "against_reference": [_comparison(comparison) for comparison in found.against_reference],
        "comparisons": [_comparison(comparison) for comparison in found.comparisons],
        "configurations_scored_on_test": study.configurations_scored_on_test,
        "importance": {model: asdict(shares) for model, shares in found.importances.items()},
        "pruning": [_audit(audit) for audit in found.audits],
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
        "latency_ms": model.latency_ms,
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
        "gain": blend.record.gain,
        "flattery": blend.record.overfit,
        "is_saved": blend.record.is_saved,
        "rows_per_second": blend.record.scored_rows_per_second,
        "against_winner": {"outcome": blend.outcome, **_differences(blend.differences)},
    }


def _past(found: Findings, past: PastWorth) -> dict[str, Any]:
    return {
        "sentence": sentences.past(found),
        "outcome": past.outcome,
        **_differences({metric: gain.difference for metric, gain in past.gains.items()}),
        "without": {f"test_{metric}": asdict(gain.without) for metric, gain in past.gains.items()},
        "importance": {name: asdict(loss) for name, loss in past.importance.items()},
    }


def _saved(found: Findings, saved: Saved) -> dict[str, Any]:
    return {
        "name": saved.name,
        "trial": saved.trial,
        "sentence": sentences.saved_model(found),
        **{f"test_{metric}": getattr(saved.test, metric) for metric in found.study.recorded},
        "predicted_over_observed": saved.rate.ratio if saved.rate else None,
        "rate_is_off": bool(saved.rate and saved.rate.is_off),
    }


def _grid(study: Study, maps: list[GridVerdict]) -> dict[str, Any]:
    """The first map, with the axes of all, and then each of the others."""
    first, *others = (_map(study, each) for each in maps)
    return first | {
        "axes": {axis.name: _axis(study, each, axis) for each in maps for axis in each.axes},
        "effects": {
            axis.name: _attributes(axis, "best", "worst", "low", "high")
            | {"difference": axis.effect, "too_wide": axis.is_too_wide}
            | {"p_value": axis.evidence.p_value}
            for each in maps
            for axis in each.axes
            if axis.evidence
        },
        "further_maps": others,
    }


def _map(study: Study, grid: GridVerdict) -> dict[str, Any]:
    at, layout = grid.cells.at, grid.cells.layout
    return {
        "model": layout.model,
        "rows": layout.rows,
        "columns": layout.columns,
        "rounds": grid.cells.rounds,
        "covers_rows": grid.covers_rows,
        "held": layout.held,
        "verdict": grid.verdict,
        "sentence": grid_sentence(study, grid),
        "p_value": grid.p_value,
        "largest_difference": grid.largest_difference,
        "noise": grid.analysis.noise,
        "seeds_needed": grid.seeds_needed,
        "best": at[grid.best].params if grid.best else None,
        "tied_with_best": [at[position].params for position in grid.tied],
        "recommended": at[grid.recommended].params if grid.recommended else None,
    }


def _axis(study: Study, grid: GridVerdict, axis: AxisVerdict) -> dict[str, Any]:
    at, sign = grid.cells.at, direction(grid.objective)
    is_noisy = axis.obstacle in ("seed noise", "row noise")
    return {
        **_attributes(axis, "name", "verdict", "needs_seeds", "effect", "low", "high"),
        **_attributes(axis, "best", "worst", "cheapest", "as_good"),
        "sentence": axis_sentence(study, grid, axis),
        "obstacle": axis.obstacle,
        "needs": axis.evidence.needs._asdict() if axis.evidence and is_noisy else None,
        "reprieves": [asdict(each) for each in axis.reprieves],
        "interaction": grid.analysis.interacts,
        "outlying_cells": [
            {"cell": at[position].params, "difference": sign * gap}
            for position, gap in grid.analysis.outlying.items()
        ],
        "unstable_cells": [at[position].params for position in grid.unstable],
    }


def _attributes(axis: AxisVerdict, *names: str) -> dict[str, Any]:
    return {name: getattr(axis, name) for name in names}


def _audit(audit: PruningAudit) -> dict[str, Any]:
    rungs = [asdict(r) | {"pruned": len(r.pruned), "trials": r.pruned} for r in audit.rungs]
    return asdict(audit) | {"rungs": rungs, "too_eager": eagerness(audit)}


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
