"""Tables as LaTeX, each within one column of a paper.

Scaling would make a wide table illegible. So its intervals go below their values and its texts
wrap. What still does not fit goes on in a further table, which repeats the first column.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import NamedTuple

from reports.exports.listing import Entry, Listing, Piece, joined, order_of

# In points. The column is ACL's, the narrowest of the usual styles.
COLUMN, GAP, FONT_SIZE = 219, 5, 8
WIDEST_NAME = 70
MOST_LINES = 44  # with a caption, more would not fit a page
# Computer Modern at that size, rounded up. Any other character counts as a capital M.
_WIDTHS = {
    char: width
    for chars, width in {
        ".,:;!'il": 2.4,
        " |()[]fj-": 3.4,
        "0123456789/*†–_acegorstz": 4.3,
        "bdhknpquvxy": 4.8,
        "+−±×=wABCDEFGHIJKLNOPQRSTUVXYZ": 6.7,
        "W": 8.8,
    }.items()
    for char in chars
}
_ANY_WIDTH, _BOLD = 7.8, 1.16
_ESCAPES = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    # After a row's end or a rule, these would be read as that command's option.
    | {char: "{" + char + "}" for char in "[*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        "×": r"$\times$",
        "−": "$-$",
        "–": "--",
        "†": r"\dag{}",
    }
    | dict.fromkeys(map(chr, [*range(32), 127]), "")
)


class _Column(NamedTuple):
    alignment: str
    width: float
    cells: list[list[Entry]]  # the lines of its heading, and then those of each row


def latex(tables: Iterable[Listing]) -> str:
    return joined(pieces(tables))


def escaped(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def pieces(tables: Iterable[Listing]) -> Iterator[Piece]:
    yield Piece("% Needs \\usepackage{booktabs}.\n")
    for table in tables:
        yield from _floats(table.with_notes_as_column())


def _floats(table: Listing) -> Iterator[Piece]:
    label, is_first = "tab:" + re.sub(r"[^a-zA-Z\d]+", "-", table.name), True
    for number, columns in enumerate(_groups(table)):
        headings, *rows = zip(*(column.cells for column in columns), strict=True)
        step = max(1, MOST_LINES // max(len(lines) for row in rows for lines in row))
        for start in range(0, len(rows), step):
            yield Piece("\n\\begin{table}\n\\centering\n\\caption{")
            if is_first:
                yield order_of(table, escaped)
                yield Piece(f"{escaped(table.caption)}}}\n\\label{{{label}}}\n")
            else:
                yield Piece("The previous table, continued.}\n")
            is_first = False
            yield Piece(
                f"\\smallskip\\fontsize{{{FONT_SIZE}}}{{9.5}}\\selectfont"
                f"\\setlength{{\\tabcolsep}}{{{GAP / 2:g}pt}}\n"
                f"\\begin{{tabular}}{{@{{}}{''.join(c.alignment for c in columns)}@{{}}}}\n"
                f"\\toprule\n{_row(headings)}\\midrule\n"
            )
            yield from (Piece(_row(row), f"rows {number}") for row in rows[start : start + step])
            yield Piece("\\bottomrule\n\\end{tabular}\n\\end{table}\n")


def _groups(table: Listing) -> list[list[_Column]]:
    """The columns of each table that it takes."""
    indices = range(len(table.headers))
    if _fit(whole := [_column(table, index, None) for index in indices]):
        return [whole]
    names = _column(table, 0, WIDEST_NAME)
    groups = [[names]]
    for column in (_column(table, index, COLUMN - GAP - names.width) for index in indices[1:]):
        if not _fit([*groups[-1], column]):
            groups.append([names])
        groups[-1].append(column)
    return groups


def _fit(columns: list[_Column]) -> bool:
    return sum(column.width for column in columns) + GAP * (len(columns) - 1) <= COLUMN + 1e-6


def _column(table: Listing, index: int, widest: float | None) -> _Column:
    """Without `widest`, only the heading wraps."""
    is_numeric, cells = table.numeric[index], []
    for entry in (row[index] for row in table.rows):
        parts = re.split(r" (?=[±(])", entry.text, maxsplit=1) if is_numeric else [entry.text]
        parts = [part.replace("± ", "±") for part in parts]
        halves = [Entry(parts[0], strong=entry.strong), *map(Entry, parts[1:])]
        wrapped = (_wrapped(half, widest) for half in halves if widest)
        cells.append([line for lines in wrapped for line in lines] or [entry])
    header = table.headers[index]
    words = (min(_width(Entry(word)), WIDEST_NAME) for word in header.split())
    width = max(0.0, *words, *(_width(line) for lines in cells for line in lines))
    return _Column("r" if is_numeric else "l", width, [_wrapped(Entry(header), width), *cells])


def _width(entry: Entry) -> float:
    return sum(_WIDTHS.get(char, _ANY_WIDTH) for char in entry.text) * (
        _BOLD if entry.strong else 1
    )


def _wrapped(entry: Entry, widest: float) -> list[Entry]:
    """Breaks at spaces, and within a word only if that is wider than a line."""
    lines: list[Entry] = []
    rest = re.sub(r"[^\S\xa0]+", " ", entry.text).strip()
    while rest or not lines:
        ends = range(2, len(rest) + 1)
        too_long = (n for n in ends if _width(Entry(rest[:n], strong=entry.strong)) > widest)
        end = next(too_long, len(rest) + 1) - 1
        if end < len(rest) and " " in rest[: end + 1]:
            end = rest.rindex(" ", 0, end + 1)
        lines.append(Entry(rest[:end], strong=entry.strong))
        rest = rest[end:].lstrip()
    return lines


def _row(cells: Iterable[list[Entry]]) -> str:
    lines = zip_longest(*cells, fillvalue=Entry(""))
    return "".join(" & ".join(map(_entry, line)) + " \\\\\n" for line in lines)


def _entry(entry: Entry) -> str:
    return rf"\textbf{{{escaped(entry.text)}}}" if entry.strong else escaped(entry.text)
