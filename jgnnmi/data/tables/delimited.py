"""The cells of a table in a text file, as programs, spreadsheets and people save one."""

import collections
import csv
import functools
import io
import itertools
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from jgnnmi.data.notes import LoadingNotes
from jgnnmi.errors import InputError

_SAMPLED = 200
_SPACES = r"\s+"
_SEPARATORS = ("\t", ";", "|", ",", _SPACES)
# A mark and a space, so that an id such as #7 is no comment. Spreadsheets quote some comments.
_COMMENT = re.compile(r'^[ \t]*"?(?:(?:#+|%+|//)(?: .*|[,;"\t]*)|sep=."?)$', re.MULTILINE)
_ODD_QUOTES = re.compile(r'^(?:[^"\n]*+"[^"\n]*+")*+[^"\n]*+"', re.MULTILINE)
_BREAK = "\v"  # stands for a line break in a cell, so that each row is one line
# An empty row may be wider than the table. Markdown's rule under a header counts as one.
_EMPTY_ROW = re.compile(r"^(?:[,;|\t ]+|(?=.*\|)(?=.*---)[-:| ]+)$", re.MULTILINE)
_FILLED_LINE = re.compile(r'^.*[^\s,;|"].*$', re.MULTILINE)

IsHeader = Callable[[list[str]], bool]


def read_delimited(
    path: Path, marked: str, is_header: IsHeader | None, notes: LoadingNotes, spaces: bool = True
) -> tuple[pd.DataFrame, str, list[list[str]]]:
    """Every cell of a file's text, indexed by row number; the separator; and each title's cells.

    Comments, empty rows and empty columns are left out. So is a title above a row that
    `is_header` knows by its names. Such a header may be a comment, as NumPy writes one. Without
    `is_header`, rows may differ in length, and the caller judges them.
    """
    is_ragged, is_header = is_header is None, is_header or (lambda _: False)
    find = functools.partial(_separator, is_header=is_header, spaces=spaces)
    # Any separator may come before a quote, since the one in use is found from whole rows.
    separator, _ = find(_sample(path, _one_line_a_row(marked[: 2**24], "\t;|, ")))
    marked = _one_line_a_row(marked, " \t" if separator == _SPACES else separator)
    has_marks = any(mark in marked for mark in ("#", "%", "//", "sep="))
    text = _COMMENT.sub("", marked) if has_marks else marked
    sample = _sample(path, text)
    separator, width = find(sample)
    if _heads_row_names(sample, separator, width):
        named = f'""{" " if separator == _SPACES else separator}{sample[0]}'
        marked, text, sample[0] = *(t.replace(sample[0], named, 1) for t in (marked, text)), named

    lines = [line.rstrip("\n") for line in itertools.islice(io.StringIO(marked[: 2**24]), _SAMPLED)]
    start, header = _start(lines, separator, width, is_header)
    skipped, width = start + bool(header), len(header) or width
    if _BREAK in text:
        _check_breaks(path, text, separator, width, notes)
    body = _EMPTY_ROW.sub("", (text + "\n").split("\n", skipped)[-1])
    widest = max(width, *(len(_cells(line, separator)) for line in sample))
    frame = _parsed(path, body, separator, widest, skipped)
    if header:
        frame = pd.concat([pd.DataFrame([header], [start + 1], dtype=str), frame]).fillna("")
    filled = frame != ""
    frame = frame.loc[filled.any(axis=1)]
    _check_widths(path, frame, text, separator, width, is_ragged)

    left_out = [line for line in lines[:start] if _FILLED_LINE.match(line)]
    titles = [trimmed(_cells(line, separator)) for line in left_out if not _COMMENT.match(line)]
    if has_marks:
        left_out += _COMMENT.findall((marked + "\n").split("\n", skipped)[-1])
    if left_out:
        filled_width = len(trimmed(frame.iloc[0].tolist()))
        rows = [line for line in left_out if len(trimmed(_cells(line, separator))) == filled_width]
        (notes.warn if rows else notes.tell)(
            f"{path}: skipped {len(left_out):,} lines as titles or comments, such as "
            f"{(rows or left_out)[0][:60]!r}"
        )
    return frame.loc[:, filled.any(axis=0)], separator, titles


def _one_line_a_row(text: str, marks: str) -> str:
    """A quote in a comment opens no cell, and a line within a cell is no comment."""
    if '"' not in text or not _ODD_QUOTES.search(text):
        return text
    cell = rf'(?<![^\n{marks}]) *+"(?:[^"]++|"")*+"'
    comment = _COMMENT.pattern.replace('"?', "", 1)
    return re.sub(f"(?m){comment}|{cell}", lambda found: found[0].replace("\n", _BREAK), text)


def _sample(path: Path, text: str) -> list[str]:
    lines = (line[0] for line in _FILLED_LINE.finditer(text) if not _COMMENT.match(line[0]))
    if not (sample := list(itertools.islice(lines, _SAMPLED))):
        raise InputError(f"{path} is empty")
    return sample


def _check_breaks(path: Path, text: str, separator: str, width: int, notes: LoadingNotes) -> None:
    """Two stray quotes make one cell of all the rows between them."""
    rows = {at: line for at, line in enumerate(text.split("\n"), start=1) if _BREAK in line}
    between = " +" if separator == _SPACES else re.escape(separator) + "(?! )"  # unlike prose
    for at, line in rows.items():
        if all(len(re.findall(between, part)) >= width - 1 for part in line.split(_BREAK)):
            raise InputError(f"{path}, row {at}: a quote runs on over the next rows; close it")
    notes.warn(
        f"{path}: a cell runs over several lines in {len(rows):,} rows, such as row {min(rows)}"
    )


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


def _separator(sample: list[str], is_header: IsHeader, spaces: bool) -> tuple[str, int]:
    """The first that splits at least half of the lines, and how many cells it mostly gives.

    A later one wins if it alone splits the header: cells may hold lists, such as a;b.
    """
    found = []
    for separator in _SEPARATORS[: None if spaces else -1]:
        # Tabs and spaces at a line's ends alone separate nothing.
        split = [line for line in sample if len(_cells(line.strip(), separator)) > 1]
        if 2 * len(split) < len(sample) + (separator != "," and len(sample) > 2):
            continue
        counts = collections.Counter(len(_cells(line, separator)) for line in split[::-1])
        found.append((separator, width := counts.most_common(1)[0][0]))
        for line in sample[:10]:
            alone = not any(earlier in line for earlier, _ in found[:-1])
            if alone and len(cells := _cells(line, separator)) == width and is_header(cells):
                return found[-1]
    return found[0] if found else (",", 1)


def _heads_row_names(sample: list[str], separator: str, width: int) -> bool:
    """R's write.table gives its row names no heading. They are quoted, or they count from 1."""
    header, *rows = (_cells(line, separator) for line in sample)
    if len(header) != width - 1 or {len(row) for row in rows} != {width}:
        return False
    quoted = all(f'"{name}"' in sample[0] for name in header) and sample[1].startswith('"')
    counted = all(row[0] == str(at) for at, row in enumerate(rows, 1)) and len(rows) > 2
    return quoted or (counted and len(header) > 1 and all(map(str.isidentifier, header)))


def _start(
    lines: list[str], separator: str, width: int, is_header: IsHeader
) -> tuple[int, list[str]]:
    """How many lines come before the table, and its header if that is known by its names."""
    rows = [
        (at, _cells(line, separator)) for at, line in enumerate(lines) if _FILLED_LINE.match(line)
    ]
    plain = [(at, cells) for at, cells in rows if not _COMMENT.match(lines[at])][:10]
    for at, cells in plain:
        names = [cells[0].removeprefix("#"), *cells[1:]]
        if is_header(names) and len(trimmed(names)) >= min(2, width):
            above = [trimmed(title) for before, title in plain if before < at]
            if sum(len(title) == len(trimmed(names)) for title in above) < 2:
                return at, names
    first = plain[0][0] if plain else len(lines)
    for at, _ in [row for row in rows if row[0] < first][-1:]:
        names = _cells(lines[at].lstrip('#%/" \t'), separator)
        if len(names) == width and is_header(names):
            return at, names
    return 0, []


def trimmed(cells: list[str]) -> list[str]:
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
    frame = frame.iloc[1:]
    if len(frame):
        frame = frame.apply(lambda column: column.str.strip())
    return frame.replace(_BREAK, "\n", regex=True) if _BREAK in body else frame


def _check_widths(
    path: Path, frame: pd.DataFrame, text: str, separator: str, width: int, is_ragged: bool
) -> None:
    """A lost or added cell would move the later ones into other columns."""
    filled = (frame != "").to_numpy()
    if not len(filled):
        raise InputError(f"{path} is empty")
    if is_ragged:
        return
    long = frame.index[filled[:, width:].any(axis=1)]
    if not len(long):
        width = np.flatnonzero(filled.any(axis=0))[-1] + 1
    suspects = long if len(long) else frame.index[~filled[:, width - 1]]
    lines = text.split("\n") if len(suspects) else []
    for row in suspects:
        line = lines[row - 1]
        if len(long) or (count := len(_cells(line, separator))) < width:
            found = f"more than the {width}" if len(long) else f"{count} of {width}"
            raise InputError(
                f"{path}, row {row}: {found} cells, in {line[:60]!r}; the header and the rows must "
                "match; if it is a title or a comment, begin it with '# '"
            )
