"""Tables and their notes as LaTeX, for a paper to input. No text can become a command."""

import re
import unicodedata
from collections.abc import Sequence

from demur.report.text.blocks import SIMULATED, Block, Line, Table, printable

# pdfLaTeX stops at a character that it has not been told of. This prints its code point instead.
_OPENING = r"""% From demur. Needs \usepackage[T1]{fontenc} and \usepackage{booktabs,tabularx}.
\DeclareRobustCommand{\demurchar}[2]{\ifdefined\Umathcode#1\else
  \ifcsname u8:\detokenize{#1}\endcsname#1\else[U+#2]\fi\fi}
"""
_ESCAPES = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    # After the end of a row these would be its arguments, and in pairs they make other marks.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\symbol{34}}",
}
_LIGATURE = re.compile(r"([-,'])(?=\1)")
# A model's name has no spaces, and must still fit its column.
_JOINT = re.compile(r"(?<=[A-Za-z0-9])(/|\\_|@)(?=[A-Za-z0-9])")
# A float cannot run over the end of a page.
_MOST_LINES = 36


def latex(blocks: Sequence[Block]) -> str:
    """A float for each table, or several for a long one. The last one has the notes."""
    notes = [block.text for block in blocks if isinstance(block, Line) and block != SIMULATED]
    warning = "SIMULATED, and of no real model. " * (SIMULATED in blocks)
    floats = [part for block in blocks if isinstance(block, Table) for part in _pages(block)]
    written = [
        _float(table, warning, notes if table is floats[-1] else ["Notes follow the last table."])
        for table in floats
    ]
    return "\n".join([_OPENING, *written])


def escaped(text: str) -> str:
    plain = printable(unicodedata.normalize("NFC", " ".join(text.split())))
    marked = "".join(
        _ESCAPES.get(mark, mark) if mark.isascii() else rf"\demurchar{{{mark}}}{{{ord(mark):04X}}}"
        for mark in plain
    )
    return _JOINT.sub(r"\1\\allowbreak{}", _LIGATURE.sub(r"\1{}", marked))


def _pages(table: Table) -> list[Table]:
    pages: list[Table] = []
    room = 0
    for row in table.rows:
        height = 1 + max(cell.count("\n") for cell in row)
        if height > room:
            title = table.title + ", continued" * bool(pages)
            pages.append(Table(title, table.header, [], table.labels))
            room = _MOST_LINES
        pages[-1].rows.append(row)
        room -= height
    return pages


def _float(table: Table, warning: str, notes: Sequence[str]) -> str:
    left, right = (rf">{{\ragged{side}\arraybackslash}}X" for side in ("right", "left"))
    columns = f"{left * table.labels}*{{{len(table.header) - table.labels}}}{{{right}}}"
    lines = [
        r"\begin{table*}[tp]",
        rf"\caption{{{escaped(warning + table.title)}.}}",
        r"\smallskip\footnotesize",
        rf"\begin{{tabularx}}{{\linewidth}}{{@{{}}{columns}@{{}}}}",
        r"\toprule",
        _row(table.header),
        r"\midrule",
        "\n\\addlinespace\n".join(map(_row, table.rows)),
        r"\bottomrule",
        r"\end{tabularx}",
        r"\par\smallskip\raggedright",
        *map(escaped, notes),
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _row(cells: Sequence[str]) -> str:
    stacked = (r"\par ".join(map(escaped, cell.split("\n"))) for cell in cells)
    # Without the braces, booktabs would take an opening bracket for a rule's trimming.
    return "{}" + " & ".join(stacked) + r" \\"
