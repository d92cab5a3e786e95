"""Rows of numbers, in whose cells there may be lists."""

import re
from pathlib import Path

import numpy as np

from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.table import Table
from jgnnmi.errors import InputError

_MARKS_TO_SPACES = str.maketrans(",;|'", "    ")


def read_number_rows(path: Path) -> tuple[str, dict[int, np.ndarray]]:
    """Returns the header in lower case, and each row's numbers by its line number.

    The header is the last row of words above the numbers, or empty.
    """
    header, fault, rows = "", None, dict[int, np.ndarray]()
    for number, cells in Table.read(path, "numbers", None, LoadingNotes()).rows(()):
        words = " ".join(cells).partition("#")[0].translate(_MARKS_TO_SPACES).split()
        try:
            rows[number] = np.array(words, np.float64)
        except ValueError as error:
            header, fault = " ".join(words).lower(), InputError(f"{path}, line {number}: {error}")
            if rows:
                raise fault from error
        else:
            # Without this, the last number of a list would pass for a missing label.
            if header and len(cells) == len(header.split()) - 1:
                raise InputError(f"{path}, line {number}: a cell is empty")
    if fault and re.match(r"[-+]?\d[\d.]*( |$)", header):  # no header, but a damaged first row
        raise fault
    return header, rows


def stacked(path: Path, rows: dict[int, np.ndarray]) -> np.ndarray:
    """Returns the rows as a matrix, or refuses the first row of another length."""
    width = len(next(iter(rows.values()), ()))
    for number, row in rows.items():
        if len(row) != width:
            raise InputError(f"{path}, line {number}: {len(row)} numbers, after rows of {width}")
    return np.array(list(rows.values()))
