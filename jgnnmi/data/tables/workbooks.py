"""The cells of a table on a sheet of an Excel workbook."""

import itertools
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables import titles
from jgnnmi.data.tables.formats import reading
from jgnnmi.data.text import longest_text
from jgnnmi.errors import InputError

SHEET_ROLES = ("nodes", "edges", "features")

_LARGEST_WORKBOOK, _MOST_CELLS, _MOST_ROWS = 500_000_000, 20_000_000, 2**20
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def read_sheet(
    path: Path, what: str, name: str | None, is_header: titles.IsHeader, notes: LoadingNotes
) -> tuple[pd.DataFrame, list[list[str]]]:
    """Returns the table's cells as text, indexed by row number, and the title rows above it.

    The sheet is the one called `name`, or else `what`, or else the only one with a table.
    """
    cells = _cells(path, what, name)
    rows = {number: row for number, row in enumerate(cells.tolist(), 1) if any(row)}
    comments = {number for number, row in rows.items() if titles.COMMENT.match("\t".join(row))}
    top = dict(itertools.islice(rows.items(), titles.SAMPLED_ROWS))
    for number in comments & top.keys():
        top[number] = [top[number][0].lstrip(titles.COMMENT_MARKS), *top[number][1:]]
    start, header = titles.find_header(top, comments, cells.shape[1], is_header)
    table = {start: header} if header else {}
    table |= {at: row for at, row in rows.items() if at > start and at not in comments}
    if not table:
        raise InputError(f"{path} is empty")
    frame = pd.DataFrame(list(table.values()), list(table), dtype=str)
    skipped = [(", ".join(titles.trimmed(row)), row) for at, row in rows.items() if at not in table]
    titles.note_skipped(path, skipped, frame.iloc[0].tolist(), notes)
    above = [titles.trimmed(row) for at, row in top.items() if at < start and at not in comments]
    return frame.loc[:, (frame != "").any()], above


def _cells(path: Path, what: str, name: str | None) -> np.ndarray:
    limit = min(_LARGEST_WORKBOOK, longest_text())
    # openpyxl warns about styles, which are not read.
    with reading(path), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > limit:
            raise InputError(f"it unpacks to over the limit of {limit / 1e6:,.0f} MB")
        workbook = pd.ExcelFile(file, engine="openpyxl")
        sheet = _chosen(workbook.book.worksheets, what, name)
        # pandas pads every row to the widest, so one stray cell far out could fill the memory.
        widths = list(map(len, itertools.islice(sheet.values, _MOST_ROWS + 1)))
        if len(widths) * max(widths, default=0) > _MOST_CELLS or len(widths) > _MOST_ROWS:
            raise InputError(f"it is over the limits of {_MOST_CELLS:,} cells, {_MOST_ROWS:,} rows")
        as_text = dict.fromkeys(range(max(widths, default=0)), _as_text)
        frame = workbook.parse(sheet.title, header=None, converters=as_text, na_filter=False)
        return _with_merged_ranges(frame.to_numpy(object, copy=True), sheet)


def _as_text(value: Any) -> str:
    """pandas gives NaN for a formula's error, which must not pass for an empty cell."""
    return "#N/A" if pd.isna(value) else str(value).strip()


def _chosen(sheets: list[Any], what: str, name: str | None) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # the size that a file declares may be wrong
    found = [s for s in sheets if s.title.strip().casefold() == (name or what).casefold()]
    if not found and name is None:
        # A sheet of notes has one column, and nodes and edges need two.
        least = 2 if what in ("nodes", "edges") else 1
        found = [sheet for sheet in sheets if _has_columns(sheet, least)] or sheets[:1]
    if len(found) != 1:
        flag = f", or give --sheets={what}:NAME" if what in SHEET_ROLES else ""
        raise InputError(
            f"it has no sheet named {name or what}, but {', '.join(s.title for s in sheets)}; "
            f"rename the right one{flag}"
        )
    return found[0]


def _has_columns(sheet: Any, least: int) -> bool:
    rows = sheet.iter_rows(values_only=True, max_row=titles.SAMPLED_ROWS)
    return any(sum(value is not None for value in row) >= least for row in rows)


def _with_merged_ranges(cells: np.ndarray, sheet: Any) -> np.ndarray:
    """Copies a merged range's value, which Excel keeps in its first cell, to its other cells."""
    from openpyxl.utils import range_boundaries  # slow to import

    with sheet._get_source() as source:  # openpyxl's read-only mode does not list the ranges
        ranges = [range_boundaries(found.decode()) for found in _MERGED.findall(source.read())]
    for left, top, right, bottom in sorted(ranges, key=lambda bounds: bounds[1]):
        is_title = np.count_nonzero(cells[top - 1 : top]) == 1  # spread out, it would be a row
        merged = cells[top - 1 : bottom, left - 1 : left if is_title else right]
        merged[:] = merged[:1, :1]
    return cells
