"""The parts that all figures share: their look, their traces and their axes.

Charts are plain dictionaries, because plotly's classes check each value, which takes seconds on a
large study. `reports.figures.figures` builds those classes on demand.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from reports.figures.colours import BLUE, INK, MUTED, PAPER, RULE, SHADES
from reports.records import Objective, direction
from reports.wording import phrases

Spec = dict[str, Any]

FONT = "-apple-system, Segoe UI, Roboto, Helvetica, Arial, sans-serif"
LONGEST_TICK, LONGEST_TITLE = 22, 34  # characters
CHARACTER_WIDTH = 7  # pixels, in a tick

_AXIS = {
    "automargin": True,
    "gridcolor": RULE,
    "zeroline": False,
    "ticks": "",
    "ticklabelstandoff": 4,
    "tickfont": {"color": MUTED},
    "title": {"font": {"size": 12, "color": MUTED}, "standoff": 8},
}
_LOOK = {
    "font": {"family": FONT, "size": 12, "color": INK},
    "paper_bgcolor": PAPER,
    "plot_bgcolor": PAPER,
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": INK, "bordercolor": INK, "font": {"color": PAPER}, "align": "left"},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}
# plotly reads tags in any text, %{...} in titles, and $...$ as mathematics in a notebook.
_ENTITIES = str.maketrans({char: f"&#{ord(char)};" for char in "&<>%$"})
FULL_HEIGHT = {"yref": "paper", "y0": 0, "y1": 1}  # of a shape


class Mark(NamedTuple):
    x: float | None
    y: float | None
    hover: str = ""  # already escaped, by `lines`
    trials: int | list[int] | None = None  # the number of the trial behind it, or of several


@dataclass(frozen=True)
class Chart:
    name: str
    title: str  # plain text; empty where the exhibit's title is enough
    traces: list[Spec]
    layout: Spec
    height: int = 320
    least_width: int = 0  # on a narrower screen it scrolls sideways
    most_width: int | None = None

    @property
    def spec(self) -> Spec:
        frame = {
            "template": {"layout": _LOOK},
            "height": self.height,
            "margin": {"l": 8, "r": 12, "t": 12, "b": 8},
            "showlegend": False,
        }
        return {"data": self.traces, "layout": frame | self.layout}


@dataclass(frozen=True)
class Exhibit:
    """Charts that share a title and a caption."""

    title: str
    reading: str  # one sentence on how to read them
    charts: list[Chart]
    columns: int = 1  # on a wide screen
    wide: bool = False  # whether it takes a whole row, among exhibits that share theirs
    folded: bool = False  # whether all charts but the first are collapsed
    menu: str = ""  # the name of a menu that shows one of the charts at a time, by its title


def plain(text: str) -> str:
    """Escapes text, so that plotly shows it literally."""
    return text.translate(_ENTITIES)


def lines(*texts: str) -> str:
    return "<br>".join(plain(text) for text in texts if text)


def tick(text: str, most: int = LONGEST_TICK) -> str:
    """Shortens a long label in the middle, because similar names tend to differ at their ends."""
    half = most // 2
    return plain(text if len(text) <= most else f"{text[:half]}…{text[1 - half :]}")


def axis(title: str, **options: Any) -> Spec:
    return {"title": {"text": tick(title, LONGEST_TITLE)}, **options}


def named_axis(names: Sequence[Any], title: str = "", *, downwards: bool = False) -> Spec:
    """Puts names at 0, 1, 2... A category axis would read some as dates and merge equal ones."""
    edges = [-0.5, len(names) - 0.5]
    return axis(
        title,
        tickvals=list(range(len(names))),
        ticktext=[tick(phrases.short(name)) for name in names],
        range=edges[::-1] if downwards else edges,
        showgrid=False,
        fixedrange=True,
    )


def points(marks: Iterable[Mark], **options: Any) -> Spec:
    """A scatter trace. The page opens the trial in a mark's `customdata` when it is clicked."""
    listed = list(marks)
    keys = ("x", "y", "hovertext", "customdata")
    where = {key: [mark[i] for mark in listed] for i, key in enumerate(keys)}
    if all(mark.trials is None for mark in listed):
        del where["customdata"]
    return {"type": "scatter", "mode": "markers", "hoverinfo": "text", **where, **options}


def strands(paths: Iterable[Iterable[Mark]], **options: Any) -> Spec:
    """Many lines as one trace, since a trace each draws far too slowly."""
    joined = [mark for path in paths for mark in (*path, Mark(None, None))]
    return points(joined, mode="lines", **options)


def lying_bars(lengths: Sequence[float | None], **options: Any) -> Spec:
    """Horizontal bars, one in each row of `by_row`."""
    look = {"type": "bar", "orientation": "h", "width": 0.6, "marker": {"color": BLUE}}
    return look | {"x": lengths, "y": list(range(len(lengths))), **options}


def by_row(names: Sequence[str], across: Spec, **options: Any) -> Spec:
    """The layout of a chart that has a row for each name, from the top down."""
    return {"xaxis": across, "yaxis": named_axis(names, downwards=True), **options}


def bars(below: Sequence[float | None], above: Sequence[float | None], colour: str = BLUE) -> Spec:
    return {"array": above, "arrayminus": below, "color": colour, "thickness": 1.5, "width": 0}


def upright(x: float) -> Spec:
    """A dotted vertical line."""
    line = {"color": MUTED, "width": 1, "dash": "dot"}
    return {"type": "line", "x0": x, "x1": x, "line": line, **FULL_HEIGHT}


def height_for(rows: int) -> int:
    return 70 + 28 * max(rows, 2)


def shades(metric: Objective = "auc") -> list[tuple[float, str]]:
    """Stronger blue is better, whichever way the metric runs."""
    return list(zip((0.0, 0.5, 1.0), SHADES[:: direction(metric)], strict=True))


def colour_bar() -> Spec:
    return {
        "orientation": "h",
        "thickness": 8,
        "outlinewidth": 0,
        "nticks": 6,
        "xpad": 16,
        "y": 0,
        "yanchor": "top",
        "tickangle": 0,
        "tickfont": {"size": 11, "color": MUTED},
        "tickformat": ".3f",
    }
