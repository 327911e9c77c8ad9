"""What every figure is made of, and the look that they share.

Charts are plotly's plain dictionaries: its classes check each value, which takes seconds on a large
study. `reports.figures.figures` makes the classes on demand.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Spec = dict[str, Any]

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, PURPLE = "#0072b2", "#e69f00", "#009e73", "#cc79a7"
SKY, VERMILION = "#56b4e9", "#d55e00"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, VERMILION)
INK, MUTED, GREY, RULE = "#1b2430", "#5b6675", "#a6afba", "#e6e9ed"
FONT = "-apple-system, Segoe UI, Roboto, Helvetica, Arial, sans-serif"
LONGEST_TICK = 22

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
    "paper_bgcolor": "white",
    "plot_bgcolor": "white",
    "hovermode": "closest",
    "hoverlabel": {"bgcolor": INK, "bordercolor": INK, "font": {"color": "white"}, "align": "left"},
    "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}
# plotly reads tags in any text, %{...} in titles, and $...$ as mathematics in a notebook.
_ENTITIES = str.maketrans({char: f"&#{ord(char)};" for char in "&<>%$"})


@dataclass(frozen=True)
class Chart:
    name: str
    title: str  # plain text; empty where the exhibit's title says it all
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
    """Charts that are read together."""

    title: str
    reading: str  # one sentence on how to read them
    charts: list[Chart]
    columns: int = 1  # on a wide screen
    folded: bool = False  # whether all charts but the first wait for a click


def plain(text: str) -> str:
    """Text that plotly shows as it is."""
    return text.translate(_ENTITIES)


def lines(*texts: str) -> str:
    return "<br>".join(plain(text) for text in texts if text)


def tick(text: str) -> str:
    """Shortened in the middle, as like names tend to differ at their ends."""
    half = LONGEST_TICK // 2
    return plain(text if len(text) <= LONGEST_TICK else f"{text[:half]}…{text[1 - half :]}")


def axis(title: str, **options: Any) -> Spec:
    return {"title": {"text": plain(title)}, **options}


def named_axis(names: Sequence[str], title: str = "", *, downwards: bool = False) -> Spec:
    """Names at 0, 1, 2... As categories, plotly would take some for dates and merge equal ones."""
    ends = [-0.5, len(names) - 0.5]
    return axis(
        title,
        tickvals=list(range(len(names))),
        ticktext=[tick(name) for name in names],
        range=ends[::-1] if downwards else ends,
        showgrid=False,
        fixedrange=True,
    )


def points(x: Iterable[Any], y: Iterable[Any], hover: Iterable[str], **options: Any) -> Spec:
    """`hover` has been through `lines`."""
    where = {"x": list(x), "y": list(y), "hovertext": list(hover)}
    return {"type": "scatter", "mode": "markers", "hoverinfo": "text", **where, **options}


def strands(paths: Iterable[Iterable[tuple[float, float, str]]], **options: Any) -> Spec:
    """Many lines of (x, y, hover) as one trace, since a trace each draws far too slowly."""
    joined = [point for path in paths for point in (*path, (None, None, ""))]
    x, y, hover = zip(*joined, strict=True) if joined else ((), (), ())
    return points(x, y, hover, mode="lines", **options)


def error_bars(half_widths: Iterable[float | None], colour: str = BLUE) -> Spec:
    return {"array": list(half_widths), "color": colour, "thickness": 1.5, "width": 0}


def upright(x: float, text: str = "") -> Spec:
    """A dotted line across a chart."""
    label = {"text": text, "textposition": "start", "font": {"size": 11, "color": MUTED}}
    return {
        "type": "line",
        "x0": x,
        "x1": x,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": MUTED, "width": 1, "dash": "dot"},
        "label": label | {"textangle": 0, "xanchor": "left", "yanchor": "bottom"},
    }


def height_for(rows: int) -> int:
    return 70 + 28 * max(rows, 2)
