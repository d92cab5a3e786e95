"""The cells of a small text table, as people and spreadsheets save one."""

import csv
import re
from collections.abc import Container
from pathlib import Path

from jgnnmi.data.text_rows import read_lines
from jgnnmi.errors import InputError

Row = tuple[int, list[str]]


def read_cells(path: Path, ids: Container[str]) -> list[Row]:
    """Each row's line number and cells, without empty rows, `#` comments or trailing blanks.

    The separator is a tab, a semicolon, a bar or a comma: the first of them in the last row.
    A line that begins with one of `ids` is no comment.
    """

    def is_comment(line: str) -> bool:
        first = re.split("[\t;|,]", line, maxsplit=1)[0].strip(' "')
        return first.startswith("#") and first not in ids

    lines = {
        number: line.strip(" ")
        for number, line in enumerate(read_lines(path), start=1)
        if line.strip(' \t;,|"') and not is_comment(line)
    }
    if not lines:
        raise InputError(f"{path} is empty")
    last = lines[max(lines)]
    separator = next((mark for mark in "\t;|," if mark in last), ",")
    rows = []
    for number, line in lines.items():
        try:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}") from error
        while cells and not cells[-1].strip():
            cells.pop()
        rows.append((number, [cell.strip() for cell in cells]))
    return rows
