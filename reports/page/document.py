"""Fills the page's templates."""

import re
import shlex
from functools import cache
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from reports.analysis.findings import Findings
from reports.exports import latex, markdown
from reports.exports.results import all_pairs, results
from reports.figures import curves, gallery
from reports.figures.chart import Spec
from reports.figures.colours import DARK
from reports.figures.timeline import lanes, without_pauses
from reports.page import listings
from reports.page.picked_trial import trial_details
from reports.page.status import panel, with_edition
from reports.status import Status
from reports.wording import answer as sentences
from reports.wording import grid, phrases, runs
from reports.wording.advice import next_flags
from reports.wording.warnings import warnings

# The scripts share one scope, and run in this order.
HEAD_SCRIPTS = ("choices", "theme")
SCRIPTS = ("charts", "taking", "tables", "start")


def report_html(found: Findings, status: Status | None = None, folder: str = "") -> str:
    if status is None and found.unfinished:
        status = Status(done=found.study.done, planned=found.study.planned)
    shown = gallery(found)
    html = template("report.html").render(
        found=found,
        status_panel=panel(status, len(found.study.trials), folder),
        study=found.study,
        warnings=warnings(found),
        metric=phrases.METRICS[found.study.objective],
        exhibits=shown.sections,
        exhibits_by_finalist=shown.finalists,
        exhibits_by_model=shown.models,
        charts={chart.name: chart.spec for _, chart in shown.charts()},
        own_script=_source("scripts/picking.js"),
        next_flags=shlex.join(next_flags(found)),
        at_once=max(lanes(without_pauses(found.study.trials)).values(), default=0) + 1,
        trial_details=trial_details(found.study),
        curve_labels=[figure.label for figure in curves.plotted(found.study)],
        results={table.name: table for table in results(found)},
    )
    return with_edition(html)


def _unbroken(text: str) -> str:
    """Keeps a line from breaking inside "0.81 ± 0.01"."""
    return re.sub(r" ([±<=×]) ", "\N{NO-BREAK SPACE}\\1\N{NO-BREAK SPACE}", text)


def _packed(charts: dict[str, Spec]) -> dict[str, Any]:
    """Stores each hover text once. A trial's is the same in the chart of every parameter."""
    texts: dict[str, int] = {}

    def packed(trace: Spec) -> Spec:
        if trace["type"] != "scatter" or "hovertext" not in trace:
            return trace
        return trace | {"hovertext": [texts.setdefault(t, len(texts)) for t in trace["hovertext"]]}

    specs = {
        name: spec | {"data": list(map(packed, spec["data"]))} for name, spec in charts.items()
    }
    return {"charts": specs, "hoverTexts": list(texts)}


def _source(name: str) -> Markup:
    return Markup((resources.files(__package__) / name).read_text(encoding="utf-8"))


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters.update(unbroken=_unbroken, packed=_packed)
    environment.globals.update(
        wording=phrases,
        sentences=sentences,
        grid_sentences=grid,
        run_sentences=runs,
        listings=listings,
        all_pairs=all_pairs,
        exports={"LaTeX": latex, "Markdown": markdown},
        style=_source("report.css"),
        head_scripts=[_source(f"scripts/{name}.js") for name in HEAD_SCRIPTS],
        scripts=[_source(f"scripts/{name}.js") for name in SCRIPTS],
        dark_colours=DARK,
        plotly=Markup(get_plotlyjs()),
    )
    return environment.get_template(name)
