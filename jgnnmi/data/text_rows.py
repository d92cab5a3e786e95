"""Rows of numbers in a text file, however they are separated."""

import re
from pathlib import Path

import numpy as np

from jgnnmi.errors import InputError

_SEPARATORS = str.maketrans(dict.fromkeys(",;|\"'", " "))
_EMPTY_CELL = re.compile(r"[,;|\t](?= *(?:[,;|\t]|$))")
_NUMBER = re.compile(r"[-+]?\d[\d.]*")


def read_number_rows(path: Path) -> tuple[list[str], np.ndarray]:
    """Returns the words of the header, in lower case, and the rows below it.

    The header is the last line above the first row of numbers; a title may stand above it.
    Empty lines and `#` comments are passed over.
    """
    header: list[str] = []
    header_blanks = 0
    rows: list[np.ndarray] = []
    for line_number, line in enumerate(read_lines(path), start=1):
        line = line.partition("#")[0]
        cells, blanks = line.translate(_SEPARATORS).split(), len(_EMPTY_CELL.findall(line))
        if not cells:
            continue
        place = f"{path}, line {line_number}"
        try:
            rows.append(np.array(cells, np.float64))
        except ValueError as error:
            fault = f"{place}: {error}"
            if rows:
                raise InputError(fault) from error
            header, header_blanks = [cell.lower() for cell in cells], blanks
            continue
        if header and blanks > header_blanks:  # the later cells would move into its column
            raise InputError(f"{place}: a cell is empty")
        if len(cells) != len(rows[0]):
            raise InputError(f"{place}: {len(cells)} numbers, after rows of {len(rows[0])}")
    if header and _NUMBER.fullmatch(header[0]):  # no header, but a damaged first row
        raise InputError(fault)
    if not header and not rows:
        raise InputError(f"{path} is empty")
    return header, np.array(rows) if rows else np.empty((0, len(header)))


def read_lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
