"""A table of formatted text, and its LaTeX and Markdown forms. The page has the HTML form."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from reports.wording import phrases

MOST_UNSCALED_CHARACTERS = 70  # about a line of a one-column article

_LATEX_NEEDS = "% Needs \\usepackage{booktabs,graphicx}."
_LATEX_ESCAPES = str.maketrans(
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
# Markdown leaves an underscore inside a word alone, so `wide_deep` is not escaped.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")


@dataclass(frozen=True)
class Entry:
    text: str
    number: float | None = None  # the value that the page sorts by
    strong: bool = False
    note: str = ""  # a second line in the page, and a note below an exported table


@dataclass(frozen=True)
class Listing:
    name: str
    caption: str
    headers: list[str]
    rows: list[list[Entry]]

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so are aligned right."""
        return [
            any(row[column].number is not None for row in self.rows)
            for column in range(len(self.headers))
        ]

    @property
    def notes(self) -> list[str]:
        return [f"{entry.text}: {entry.note}" for row in self.rows for entry in row if entry.note]


def figure(value: float | None, written: Callable[[float], str] = phrases.score) -> Entry:
    return Entry(phrases.MISSING if value is None else written(value), value)


def listing(name: str, caption: str, records: Iterable[Mapping[str, Entry]]) -> Listing:
    """Builds a table from rows of header -> entry, and drops the columns that are empty."""
    rows, blank = list(records), Entry(phrases.MISSING)
    headers = [
        header
        for header in dict.fromkeys(header for row in rows for header in row)
        if any(row.get(header, blank).text != phrases.MISSING for row in rows)
    ]
    return Listing(name, caption, headers, [[row.get(h, blank) for h in headers] for row in rows])


def latex(tables: Iterable[Listing]) -> str:
    return "\n".join([_LATEX_NEEDS, *map(_latex_table, tables)])


def latex_escaped(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_ESCAPES)


def _latex_table(table: Listing) -> str:
    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    body = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        _latex_row(map(Entry, table.headers)),
        r"\midrule",
        *map(_latex_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    if _characters(table) > MOST_UNSCALED_CHARACTERS:
        body = [r"\resizebox{\linewidth}{!}{%", *body[:-1], body[-1] + "}"]
    if notes := [latex_escaped(note) + r"\par" for note in table.notes]:
        body += [r"\par\smallskip\footnotesize\raggedright", *notes]
    label = table.name.replace("_", "-")
    head = [r"\begin{table}", r"\centering", rf"\caption{{{latex_escaped(table.caption)}}}"]
    return "\n".join([*head, rf"\label{{tab:{label}}}", *body, r"\end{table}", ""])


def _latex_row(entries: Iterable[Entry]) -> str:
    texts = (
        rf"\textbf{{{latex_escaped(e.text)}}}" if e.strong else latex_escaped(e.text)
        for e in entries
    )
    return " & ".join(texts) + r" \\"


def _characters(table: Listing) -> int:
    rows = [table.headers, *([entry.text for entry in row] for row in table.rows)]
    return sum(2 + max(map(len, column)) for column in zip(*rows, strict=True))


def markdown(tables: Iterable[Listing]) -> str:
    return "\n".join(map(_markdown_table, tables))


def _markdown_escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def _markdown_table(table: Listing) -> str:
    rows = [
        map(_markdown_escaped, table.headers),
        ["--:" if numeric else ":--" for numeric in table.numeric],
        *(map(_markdown_entry, row) for row in table.rows),
    ]
    parts = [
        _markdown_escaped(table.caption),
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        "\n".join(f"- {_markdown_note(note)}" for note in table.notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _markdown_note(note: str) -> str:
    """It starts a list item, where a name such as `# a` or `1. b` would start a block."""
    return re.sub(r"^(\d*)([-+#.)])", r"\1\\\2", _markdown_escaped(note))


def _markdown_entry(entry: Entry) -> str:
    return f"**{_markdown_escaped(entry.text)}**" if entry.strong else _markdown_escaped(entry.text)
