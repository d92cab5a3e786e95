"""A sheet of an Excel workbook, as CSV text."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jgnnmi.data.tables.formats import reading
from jgnnmi.data.text import longest_text
from jgnnmi.errors import InputError

SHEET_ROLES = ("nodes", "edges", "features")

_LARGEST_WORKBOOK, _MOST_CELLS, _MOST_ROWS = 500_000_000, 20_000_000, 2**20
_SAMPLED_ROWS = 200
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def sheet_as_text(path: Path, what: str, title: str | None) -> str:
    """The sheet `title`, or the one named `what`, or the only table. Formulas give saved values."""
    import openpyxl  # slow to import

    limit = min(_LARGEST_WORKBOOK, longest_text())
    with reading(path), path.open("rb") as file:
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > limit:
            raise InputError(f"it unpacks to over the limit of {limit / 1e6:,.0f} MB")
        with warnings.catch_warnings(action="ignore"):  # of styles, which are not read
            sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        for sheet in sheets:
            sheet.reset_dimensions()  # a file may claim any
        rows, width, characters = list[list[str]](), 0, 0
        for values in _filled_rows(_chosen(sheets, what, title)):
            rows.append(row := list(map(_as_text, values)))
            width, characters = max(width, len(row)), characters + sum(map(len, row))
            if len(rows) * width > _MOST_CELLS or len(rows) > _MOST_ROWS or characters > limit:
                raise InputError(f"it is over the limits of {_MOST_CELLS:,} cells and their text")
    text = io.StringIO()
    # A workbook does not store the empty cells at the end of a row.
    padded = (row and row + [""] * (width - len(row)) for row in rows)
    csv.writer(text, lineterminator="\n").writerows(padded)
    return text.getvalue()


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    return str(int(value) if isinstance(value, float) and value % 1 == 0 else value)


def _chosen(sheets: list[Any], what: str, title: str | None) -> Any:
    found = [s for s in sheets if s.title.strip().casefold() == (title or what).casefold()]
    if not found and title is None:
        # A sheet of notes has one column, and nodes and edges need two.
        least = 2 if what in ("nodes", "edges") else 1
        found = [sheet for sheet in sheets if _has_columns(sheet, least)] or sheets[:1]
    if len(found) != 1:
        flag = f", or give --sheets={what}:NAME" if what in SHEET_ROLES else ""
        raise InputError(
            f"it has no sheet named {title or what}, but {', '.join(s.title for s in sheets)}; "
            f"rename the right one{flag}"
        )
    return found[0]


def _has_columns(sheet: Any, least: int) -> bool:
    rows = sheet.iter_rows(values_only=True, max_row=_SAMPLED_ROWS)
    return any(sum(value is not None for value in row) >= least for row in rows)


def _filled_rows(sheet: Any) -> Iterator[list[Any]]:
    """Each row's values. Excel keeps a merged range's value in its first cell; here all have it."""
    from openpyxl.utils import range_boundaries

    with sheet._get_source() as source:  # openpyxl's read-only mode does not list the ranges
        ranges = [range_boundaries(found.decode()) for found in _MERGED.findall(source.read())]
    starting: dict[int, list[tuple[int, int, int]]] = {}
    for left, top, right, bottom in ranges:
        starting.setdefault(top, []).append((left - 1, right, bottom))
    running: dict[int, tuple[Any, int]] = {}  # for a column, its value and the last row with it
    for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
        row = dict(enumerate(values))
        is_title = sum(value is not None for value in values) == 1 and not running
        for left, right, bottom in starting.get(number, ()):
            columns = [left] if is_title else range(left, right)
            running |= dict.fromkeys(columns, (row.get(left), bottom))
        row |= {column: value for column, (value, _) in running.items()}
        running = {column: merged for column, merged in running.items() if merged[1] > number}
        yield [row.get(column) for column in range(max(row, default=-1) + 1)]
