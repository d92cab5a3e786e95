"""The cells of a table in a text file, as programs, spreadsheets and people save one."""

import collections
import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from jgnnmi.errors import InputError
from jgnnmi.memory import host_memory

_BYTES_A_CHARACTER = 12  # at the least, once it is parsed
_SAMPLED = 200
_SPACES = r"\s+"
_SEPARATORS = ("\t", ";", "|", ",", _SPACES)
# A mark and a space, so that an id such as #7 is no comment. Spreadsheets quote some comments.
_COMMENT = re.compile(r'^[ \t]*"?(?:#+|%+|//)(?:[ \t].*|[,;"]*)$', re.MULTILINE)
_EMPTY_ROW = re.compile(r"^[,;|\t ]+$", re.MULTILINE)  # it may be wider than the table
_FILLED_LINE = re.compile(r'^.*[^\s,;|"].*$', re.MULTILINE)

IsHeader = Callable[[list[str]], bool]


def read_text(path: Path) -> str:
    longest = host_memory() // _BYTES_A_CHARACTER
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        too_long = path.stat().st_size > longest
        with opener(path, "rt", encoding="utf-8-sig") as file:
            text = "" if too_long else file.read(longest + 1)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from error
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"cannot read {path}: {getattr(error, 'strerror', '') or error}"
        ) from error
    if too_long or len(text) > longest:
        raise InputError(f"{path} has over {longest / 1e9:.1f} GB of text, too much for the memory")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8")
    return text


def read_delimited(path: Path, is_header: IsHeader) -> tuple[pd.DataFrame, str]:
    """Every cell as text, indexed by row number, and the separator.

    Comments, empty rows and empty columns are left out. So is a title above a row that
    `is_header` knows by its names. Such a header may be a comment, as NumPy writes one.
    """
    marked = read_text(path)
    text = _COMMENT.sub("", marked) if any(mark in marked for mark in ("#", "%", "//")) else marked
    sample = [line[0] for line in itertools.islice(_FILLED_LINE.finditer(text), _SAMPLED)]
    if not sample:
        raise InputError(f"{path} is empty")
    separator, width = _separator(sample)

    lines = [line.rstrip("\n") for line in itertools.islice(io.StringIO(marked[: 2**24]), _SAMPLED)]
    start, header = _start(path, lines, separator, width, is_header)
    body = (
        text.split("\n", start + bool(header))[-1]
        if start + bool(header) <= text.count("\n")
        else ""
    )
    frame = _parsed(
        path,
        _EMPTY_ROW.sub("", body),
        separator,
        max(width, *(len(_cells(s, separator)) for s in sample)),
        start + bool(header),
    )
    if header:
        frame = pd.concat([pd.DataFrame([header], [start + 1], dtype=str), frame]).fillna("")
    filled = frame != ""
    frame = frame.loc[filled.any(axis=1)]
    _check_widths(path, frame, text, separator, len(header) or width)
    return frame.loc[:, filled.any(axis=0)], separator


def _cells(line: str, separator: str) -> list[str]:
    line, mark = (
        (line.strip().replace("\t", " "), " ") if separator == _SPACES else (line, separator)
    )
    try:
        return [
            cell.strip()
            for cell in next(csv.reader([line], delimiter=mark, skipinitialspace=True), [])
        ]
    except csv.Error:  # a cell longer than the csv module takes
        return line.split(mark)


def _separator(sample: list[str]) -> tuple[str, int]:
    """The first that splits at least half of the lines, and how many cells it mostly gives."""
    for separator in _SEPARATORS:
        # Tabs and spaces at a line's ends alone separate nothing.
        counts = [
            len(_cells(line, separator))
            for line in sample
            if len(_cells(line.strip(), separator)) > 1
        ]
        if 2 * len(counts) >= len(sample) + (separator != "," and len(sample) > 2):
            return separator, collections.Counter(counts[::-1]).most_common(1)[0][0]
    return ",", 1


def _start(
    path: Path, lines: list[str], separator: str, width: int, is_header: IsHeader
) -> tuple[int, list[str]]:
    """How many lines come before the table, and its header if that is known by its names."""
    rows = [
        (at, _cells(line, separator)) for at, line in enumerate(lines) if _FILLED_LINE.match(line)
    ]
    plain = [(at, cells) for at, cells in rows if not _COMMENT.match(lines[at])][:10]
    for at, cells in plain:
        names = [cells[0].removeprefix("#"), *cells[1:]]
        if is_header(names) and len(_trimmed(names)) >= min(2, width):
            above = [_trimmed(title) for before, title in plain if before < at]
            if sum(len(title) == len(_trimmed(names)) for title in above) < 2:
                return at, names
    first = plain[0][0] if plain else len(lines)
    for at, _ in [row for row in rows if row[0] < first][-1:]:
        names = _cells(lines[at].lstrip('#%/" \t'), separator)
        if len(names) == width and is_header(names):
            return at, names
    return 0, []


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]


def _parsed(path: Path, body: str, separator: str, width: int, skipped: int) -> pd.DataFrame:
    # pandas takes the width from the first line, and numbers the lines of its errors from there.
    mark = " " if separator == _SPACES else separator
    top = mark.join("x" * width) + "\n" * max(skipped, 1)
    try:
        frame = pd.read_csv(
            io.StringIO(top + body),
            sep=separator,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except (ValueError, OverflowError) as error:
        cause = re.sub(r"(?<=line )\d+", lambda at: str(int(at[0]) - (not skipped)), str(error))
        cause = cause.replace("EOF inside string", "a quote is never closed,").rpartition(
            "error: "
        )[2]
        raise InputError(f"cannot read {path} as a table: {cause.strip()}") from error
    frame.index += bool(skipped)
    return (
        frame.iloc[1:].apply(lambda column: column.str.strip())
        if len(frame) > 1
        else frame.iloc[1:]
    )


def _check_widths(path: Path, frame: pd.DataFrame, text: str, separator: str, width: int) -> None:
    """A lost or added cell would move the later ones into other columns."""
    filled = (frame != "").to_numpy()
    if not len(filled):
        raise InputError(f"{path} is empty")
    if len(long := frame.index[filled[:, width:].any(axis=1)]):
        raise InputError(f"{path}, row {long[0]}: more than the {width} cells of the other rows")
    last = np.flatnonzero(filled.any(axis=0))[-1]
    suspects = frame.index[~filled[:, last]]
    lines = text.split("\n") if len(suspects) else []
    if any(frame[column].str.contains("\n").any() for column in frame if len(suspects)):
        return  # rows are not lines
    for row in suspects:
        if (count := len(_cells(lines[row - 1], separator))) <= last:
            raise InputError(
                f"{path}, row {row}: {count} of {last + 1} cells, in {lines[row - 1][:60]!r}; if "
                "it is a title or a comment, begin it with '# '"
            )
