"""Every result file of a run folder, as text."""

import json
from dataclasses import asdict
from html import escape

from reports import tables, wording
from reports.exports.spreadsheet import grid_csv, records_csv
from reports.findings.finalists import winner
from reports.findings.grid import cells
from reports.findings.verdict import verdict
from reports.inputs import Study


def render(study: Study) -> dict[str, str]:
    """File names, relative to the run folder, and what each holds."""
    found, best = cells(study), winner(study)
    judged = found and verdict(study, found)
    summary = {
        "format": 1,
        "dataset": study.dataset,
        "best": best
        and {
            "model": best.model,
            "params": best.params,
            "val_auc": asdict(best.validation("auc")),
            "test_auc": asdict(best.test("auc")),
            "test_logloss": asdict(best.test("logloss")),
        },
        "grid": judged
        and {
            "verdict": judged.verdict,
            "p_value": judged.judgement and judged.judgement.p_value,
            "sentence": judged.sentence,
        },
        "warnings": judged.caveats if judged else [],
        **study.environment,
    }
    files = {
        "trials.csv": records_csv(tables.trials(study)),
        "summary.json": json.dumps(summary, indent=2, allow_nan=False) + "\n",
        "report.html": f"<!doctype html><meta charset=utf-8><h1>{escape(study.name)}</h1>"
        + tables.leaderboard(study).to_html(),
    }
    if study.grid:
        for metric in wording.METRICS:
            files[f"grid_{metric}.csv"] = grid_csv(tables.grid(study, metric))
    return files
