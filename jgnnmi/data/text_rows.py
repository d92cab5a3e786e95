"""Rows of numbers in a text file, however they are separated."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jgnnmi.errors import InputError

_SEPARATORS = str.maketrans(dict.fromkeys(",;|\"'", " "))
_NUMBER = re.compile(r"[-+]?\d[\d.]*")


def read_number_rows(path: Path) -> tuple[list[str], np.ndarray]:
    """Returns the words of the header, in lower case, and the rows below it.

    The header is the last line above the first row of numbers; a title may stand above it.
    Empty lines and `#` comments are passed over.
    """
    header: list[str] = []
    rows: list[np.ndarray] = []
    for line_number, cells in _split_lines(path):
        try:
            rows.append(np.array(cells, np.float64))
        except ValueError as error:
            fault = f"{path}, line {line_number}: {error}"
            if rows:
                raise InputError(fault) from error
            header = [cell.lower() for cell in cells]
            continue
        if len(cells) != len(rows[0]):
            raise InputError(
                f"{path}, line {line_number}: {len(cells)} numbers, "
                f"where the rows above have {len(rows[0])}"
            )
    if header and _NUMBER.fullmatch(header[0]):  # no header, but a damaged first row
        raise InputError(fault)
    return header, np.array(rows) if rows else np.empty((0, len(header)))


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _split_lines(path: Path) -> Iterator[tuple[int, list[str]]]:
    for line_number, line in enumerate(read_lines(path), start=1):
        if cells := line.partition("#")[0].translate(_SEPARATORS).split():
            yield line_number, cells
