"""Tables for a paper, in booktabs' style."""

from collections.abc import Iterable

from reports.exports.table import Entry, Listing

MOST_UNSCALED_CHARACTERS = 70  # about a line of a one-column article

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
)


def latex(tables: Iterable[Listing]) -> str:
    return "\n".join(["% Needs \\usepackage{booktabs,graphicx}.", *map(_table, tables)])


def escaped(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def _table(table: Listing) -> str:
    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    body = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        _row(map(Entry, table.headers)),
        r"\midrule",
        *map(_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    if _characters(table) > MOST_UNSCALED_CHARACTERS:
        body = [r"\resizebox{\linewidth}{!}{%", *body[:-1], body[-1] + "}"]
    label = table.name.replace("_", "-")
    head = [r"\begin{table}", r"\centering", rf"\caption{{{escaped(table.caption)}}}"]
    return "\n".join([*head, rf"\label{{tab:{label}}}", *body, r"\end{table}", ""])


def _row(entries: Iterable[Entry]) -> str:
    texts = (rf"\textbf{{{escaped(e.text)}}}" if e.strong else escaped(e.text) for e in entries)
    return " & ".join(texts) + r" \\"


def _characters(table: Listing) -> int:
    rows = [table.headers, *([entry.text for entry in row] for row in table.rows)]
    return sum(2 + max(map(len, column)) for column in zip(*rows, strict=True))
