"""Rows of numbers, in whose cells there may be lists."""

import re
from pathlib import Path

import numpy as np

from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.table import Table
from jgnnmi.errors import InputError


def read_number_rows(path: Path) -> tuple[str, dict[int, np.ndarray]]:
    """The header in lower case, which is the last row above the numbers; and those, by row."""
    header, fault, rows = "", None, dict[int, np.ndarray]()
    for number, cells in Table.read(path, "numbers", None, LoadingNotes()).rows(()):
        words = re.sub("[,;|']", " ", " ".join(cells).partition("#")[0]).split()
        try:
            rows[number] = np.array(words, np.float64)
        except ValueError as error:
            header, fault = " ".join(words).lower(), InputError(f"{path}, line {number}: {error}")
            if rows:
                raise fault from error
        else:
            if header and len(cells) == len(header.split()) - 1:  # its last list would pass for it
                raise InputError(f"{path}, line {number}: a cell is empty")
    if fault and re.match(r"[-+]?\d[\d.]*( |$)", header):  # no header, but a damaged first row
        raise fault
    return header, rows


def stacked(path: Path, rows: dict[int, np.ndarray]) -> np.ndarray:
    width = len(next(iter(rows.values()), ()))
    for number, row in rows.items():
        if len(row) != width:
            raise InputError(f"{path}, line {number}: {len(row)} numbers, after rows of {width}")
    return np.array(list(rows.values()))
