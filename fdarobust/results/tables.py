"""Pages of statsmodels' tables, in which users' names stay text in every format."""

from __future__ import annotations

import csv
import html
import io
import textwrap
from collections.abc import Callable
from itertools import zip_longest
from typing import Any

import numpy as np
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

WIDTH = 78
_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "[": "{[}", "*": "{*}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def number(value: float, digits: int = 4) -> str:
    return "n/a" if np.isnan(value) else f"{value:.{digits}g}"


class Grid(SimpleTable):  # type: ignore[misc]
    """A table whose long cells wrap as text, and are whole and escaped in the other formats."""

    def __init__(
        self,
        rows: list[list[str]],
        widths: list[int],
        aligns: str,
        header: list[str] | None = None,
        title: str = "",
    ) -> None:
        self._cells, self._header, self._aligns = rows, header, aligns
        wrapped = (map(textwrap.wrap, row, widths) for row in rows)
        lines = [list(line) for cells in wrapped for line in zip_longest(*cells, fillvalue="")]
        if header:
            first = header[0][: widths[0]].ljust(widths[0])
            header = [first, *map(str.rjust, header[1:], widths[1:])]
        text = {"colwidths": widths, "colsep": " ", "table_dec_below": "=", "title_align": "c"}
        super().__init__(lines, header, title=title, txt_fmt=text | {"data_aligns": aligns})

    def _escaped(self, escape: Callable[[str], str]) -> list[list[str]]:
        return [list(map(escape, row)) for row in filter(None, [self._header, *self._cells])]

    def as_csv(self, **options: Any) -> str:
        return _csv([[self.title]] * bool(self.title) + self._escaped(str))

    def as_html(self, **options: Any) -> str:
        rows = self._escaped(html.escape)
        header = rows.pop(0) if self._header else None
        return str(SimpleTable(rows, header, title=html.escape(self.title)).as_html(**options))

    def as_latex_tabular(self, center: bool = True, **options: Any) -> str:
        # statsmodels would give the header a tabular of its own, with other column widths.
        lines = [" & ".join(row) + r" \\" for row in self._escaped(_latex)]
        if self._header:
            lines.insert(1, r"\midrule")
        if self.title:
            lines.insert(0, rf"\multicolumn{{{len(self._aligns)}}}{{c}}{{{_latex(self.title)}}} \\")
        lines = [rf"\begin{{tabular}}{{{self._aligns}}}", r"\toprule", *lines, r"\bottomrule"]
        lines.append(r"\end{tabular}")
        return "\n".join([r"\begin{center}", *lines, r"\end{center}"] if center else lines)


class Page(Summary):  # type: ignore[misc]
    def __init__(self, tables: list[Grid], notes: list[str]) -> None:
        super().__init__()
        self.tables, self._notes = tables, notes
        self.add_extra_txt([textwrap.fill(note, WIDTH, subsequent_indent="  ") for note in notes])

    def as_text(self) -> str:
        """Tables share the rule between them, unless the second has a title."""
        parts = []
        for table, following in zip_longest(self.tables, self.tables[1:]):
            text = table.as_text()
            shares_rule = following is not None and not following.title
            parts.append(text.rsplit("\n", 1)[0] if shares_rule else text + "\n")
        return "\n".join([*parts, self.extra_txt])

    def as_csv(self) -> str:
        notes = _csv([[note] for note in self._notes])
        return "\n\n".join([*(table.as_csv() for table in self.tables), notes])

    def as_html(self) -> str:
        notes = (f"<p>{html.escape(note)}</p>" for note in self._notes)
        return "\n".join([*(table.as_html() for table in self.tables), *notes])

    def as_latex(self) -> str:
        tables = (table.as_latex_tabular() for table in self.tables)
        return "\n\n".join([*tables, *map(_latex, self._notes)])


def _csv(rows: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().removesuffix("\n")


def _latex(text: str) -> str:
    return text.translate(_LATEX)


def join_pages(first: list[Grid], pages: dict[str, Page]) -> Page:
    """Put pages one after another. A note that not all of them have says whose it is."""
    grids = [*first, *(grid for page in pages.values() for grid in page.tables)]
    owners: dict[str, list[str]] = {}
    for name, page in pages.items():
        for note in page._notes:
            owners.setdefault(note, []).append(name)
    notes = [
        note if len(names) == len(pages) else f"{', '.join(names)}: {note}"
        for note, names in owners.items()
    ]
    return Page(grids, notes)
