"""Every result file of a run folder, as text."""

from reports import tables
from reports.analysis.findings import findings
from reports.exports.latex import latex
from reports.exports.markdown import markdown
from reports.exports.results import results
from reports.exports.summary import summary_json
from reports.inputs import Study
from reports.page.document import report_html
from reports.status import Status


def render(study: Study, status: Status | None = None, folder: str = "") -> dict[str, str]:
    """Maps the name of each result file to its text. `folder` is the name of their folder."""
    found = findings(study)
    printed = results(found)
    files = {
        "trials.csv": tables.as_csv(tables.trials(study)),
        "leaderboard.csv": tables.as_csv(tables.leaderboard(study)),
        "comparisons.csv": tables.as_csv(tables.comparisons(found)),
        "tables.tex": latex(printed),
        "tables.md": markdown(printed),
        "summary.json": summary_json(found),
        "report.html": report_html(found, status, folder),
    }
    for number in range(len(study.maps)):
        for metric in study.metrics:
            name = f"grid_{metric}{f'_{number + 1}' if number else ''}.csv"
            files[name] = tables.as_csv(tables.grid(study, metric, number))
    return files
