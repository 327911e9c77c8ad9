"""Every result file of a run folder, as text."""

from reports import tables, wording
from reports.exports.latex import latex
from reports.exports.markdown import markdown
from reports.exports.results import results
from reports.exports.spreadsheet import grid_csv, records_csv
from reports.exports.summary import summary_json
from reports.findings.overview import findings
from reports.inputs import Study
from reports.page.document import report_html


def render(study: Study) -> dict[str, str]:
    """File names, relative to the run folder, and what each holds."""
    found = findings(study)
    printed = results(found)
    files = {
        "trials.csv": records_csv(tables.trials(study)),
        "leaderboard.csv": records_csv(tables.leaderboard(study)),
        "tables.tex": latex(printed),
        "tables.md": markdown(printed),
        "summary.json": summary_json(found),
        "report.html": report_html(found),
    }
    if study.grid:
        for metric in wording.METRICS:
            files[f"grid_{metric}.csv"] = grid_csv(tables.grid(study, metric))
    return files
