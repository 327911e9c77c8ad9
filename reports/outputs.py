"""Every result file of a run folder, as text."""

from reports import tables, wording
from reports.exports.spreadsheet import grid_csv, records_csv
from reports.exports.summary import summary_json
from reports.findings.overview import findings
from reports.inputs import Study


def render(study: Study) -> dict[str, str]:
    """File names, relative to the run folder, and what each holds."""
    found = findings(study)
    files = {
        "trials.csv": records_csv(tables.trials(study)),
        "summary.json": summary_json(found),
        "report.html": tables.leaderboard(study).to_html(),
    }
    if study.grid:
        for metric in wording.METRICS:
            files[f"grid_{metric}.csv"] = grid_csv(tables.grid(study, metric))
    return files
