"""The panel that shows an unfinished study's status, and the small file that keeps it current.

A page opened from disk can't fetch data, but it can load a script. So a running study rewrites a
script beside the report, which the page loads again and again. A stopped study leaves one too, so
that its page notices when it goes on. This module imports neither pandas nor plotly, since a study
uses it from its first second.
"""

import json
import re
import time
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup

from reports.status import SCRIPT, Begun, Curve, Status
from reports.wording import phrases

_CALL = "showStatus({});\n"
_WIDTH, _HEIGHT = 200, 64
_EDITION = '<meta name="edition" content="{}">'
_HEAD_BYTES = 300  # the edition stands within these


def panel(status: Status | None, trials: int, folder: str) -> Markup:
    """For a page with the results of that many trials, in a folder of that name. A finished
    study's panel is hidden."""
    return Markup(_render("panel.html", status=status, trials=trials, folder=folder))


def opening_page(name: str, status: Status) -> str:
    """The report of a running study before it has results to show."""
    return with_edition(_render("opening.html", name=name, status=status, trials=0, folder=""))


def with_edition(html: str) -> str:
    """Fills in the page's checksum, by which an open copy knows that the file has changed."""
    return html.replace(_EDITION.format(""), _EDITION.format(zlib.crc32(html.encode())), 1)


def edition_of(page: Path) -> str:
    """Empty if there is no page, or it is from a release that gave it no edition."""
    if not page.exists():
        return ""
    with page.open("rb") as file:
        found = re.search(_EDITION.format(r"(\d+)").encode(), file.read(_HEAD_BYTES))
    return found[1].decode() if found else ""


def status_script(status: Status | None, edition: str) -> str:
    """`status` is that of a running study, and None otherwise."""
    news: dict[str, object] = {"edition": edition}
    if status:
        news |= {"status": status.model_dump(), "html": _render("news.html", status=status)}
    return _CALL.format(json.dumps(news))


def read_status_script(text: str) -> Status:
    """Raises ValueError unless the text is from `status_script`, and of a running study."""
    before, after = _CALL.split("{}")
    news = json.loads(text.removeprefix(before).removesuffix(after))
    return Status.model_validate(isinstance(news, dict) and news.get("status"))


@dataclass(frozen=True)
class _Sketch:
    """A trial's curve and the one to beat, as SVG points on one scale."""

    own: list[tuple[float, float]]
    to_beat: list[tuple[float, float]]
    low: float
    high: float
    last_epoch: float


def _sketch(trial: Begun) -> _Sketch:
    epochs, figures = zip(*trial.curve, *trial.to_beat, strict=True)
    low, high, last = min(figures), max(figures), max(epochs)

    def placed(curve: Curve) -> list[tuple[float, float]]:
        heights = ((high - figure) / (high - low) if high > low else 0.5 for _, figure in curve)
        return [
            (round(_WIDTH * epoch / last, 1), round(_HEIGHT * height, 1))
            for (epoch, _), height in zip(curve, heights, strict=True)
        ]

    return _Sketch(placed(trial.curve), placed(trial.to_beat), low, high, last)


def _utc(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(moment))


def _render(template: str, **values: object) -> str:
    return _environment().get_template(f"templates/status/{template}").render(values)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals.update(
        wording=phrases, script=SCRIPT, sketch=_sketch, utc=_utc, width=_WIDTH, height=_HEIGHT
    )
    return environment
