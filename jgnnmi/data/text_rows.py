"""Rows of numbers in a text file, however they are separated."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jgnnmi.errors import InputError

_SEPARATORS = str.maketrans(dict.fromkeys(",;|\"'", " "))
_STARTS_WITH_NUMBER = re.compile(r"[-+]?\d[\d.]*")


def read_number_rows(path: Path) -> tuple[list[str], np.ndarray]:
    """Returns the words of the header, in lower case, and the rows below it.

    The header is the last line above the first row of numbers; a title may stand above it.
    Empty lines and `#` comments are passed over.
    """
    header: list[str] = []
    rows: list[np.ndarray] = []
    for line_number, cells in _split_lines(path):
        if not rows and not _STARTS_WITH_NUMBER.fullmatch(cells[0]):
            header = [cell.lower() for cell in cells]
            continue
        try:
            rows.append(np.array(cells, np.float64))
        except ValueError as error:
            raise InputError(f"{path}, line {line_number}: {error}") from error
        if len(cells) != len(rows[0]):
            raise InputError(
                f"{path}, line {line_number}: {len(cells)} numbers, "
                f"where the rows above have {len(rows[0])}"
            )
    return header, np.array(rows) if rows else np.empty((0, len(header)))


def _split_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    for line_number, line in enumerate(text.splitlines(), start=1):
        if cells := line.partition("#")[0].translate(_SEPARATORS).split():
            yield line_number, cells
