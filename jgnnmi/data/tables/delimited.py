"""The cells of a table in a text file, as programs, spreadsheets and people save one."""

import collections
import csv
import functools
import io
import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd

from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.titles import (
    COMMENT,
    COMMENT_MARKS,
    SAMPLED_ROWS,
    IsHeader,
    find_header,
    note_skipped,
    trimmed,
)
from jgnnmi.errors import InputError

_SPACES = r"\s+"
_SEPARATORS = ("\t", ";", "|", ",", _SPACES)
_ODD_QUOTES = re.compile(r'^(?:[^"\n]*+"[^"\n]*+")*+[^"\n]*+"', re.MULTILINE)
_BREAK = "\v"  # stands for a line break in a cell, so that each row is one line
# An empty row may be wider than the table. Markdown's rule under a header counts as one.
_EMPTY_ROW = re.compile(r"^(?:[,;|\t ]+|(?=.*\|)(?=.*---)[-:| ]+)$", re.MULTILINE)
_FILLED_LINE = re.compile(r'^.*[^\s,;|"].*$', re.MULTILINE)


def read_delimited(
    path: Path,
    content: str,
    is_header: IsHeader,
    notes: LoadingNotes,
    *,
    ragged: bool,
    spaces: bool,
) -> tuple[pd.DataFrame, str, list[list[str]]]:
    """Returns the table's cells, indexed by row number; its separator; and the title rows above it.

    Comments, empty rows and empty columns are left out. So is a title above a row that
    `is_header` knows by its names. If `ragged`, rows may differ in length, and the caller judges
    them. `spaces` says whether spaces may be the separator.
    """
    find = functools.partial(_separator, is_header=is_header, spaces=spaces)
    if '"' in content and _ODD_QUOTES.search(content):
        # Any separator may come before a quote, since the one in use is found from whole rows.
        separator, _ = find(_sample(path, _one_line_a_row(content[: 2**24], "\t;|, ")))
        content = _one_line_a_row(content, " \t" if separator == _SPACES else separator)
    sample = _sample(path, content)
    separator, width = find(sample)
    if _heads_row_names(sample, separator, width):
        named = f'""{" " if separator == _SPACES else separator}{sample[0]}'
        content, sample[0] = content.replace(sample[0], named, 1), named
    has_marks = any(mark in content for mark in ("#", "%", "//", "sep="))
    text = COMMENT.sub("", content) if has_marks else content

    lines = content[: 2**24].split("\n", SAMPLED_ROWS)[:SAMPLED_ROWS]
    top = {at: line for at, line in enumerate(lines) if _FILLED_LINE.match(line)}
    comments = {at: line.lstrip(COMMENT_MARKS) for at, line in top.items() if COMMENT.match(line)}
    rows = {at: _cells(line, separator) for at, line in (top | comments).items()}
    start, header = find_header(rows, comments, width, is_header)
    skipped, width = (start + 1, len(header)) if header else (0, width)
    if _BREAK in text:
        _check_breaks(path, text, separator, width, notes)
    body = _EMPTY_ROW.sub("", (text + "\n").split("\n", skipped)[-1])
    widest = max(width, *(len(_cells(line, separator)) for line in sample))
    frame = _parsed(path, body, separator, widest, skipped)
    if header:
        frame = pd.concat([pd.DataFrame([header], [start + 1], dtype=str), frame]).fillna("")
    filled = frame != ""
    frame = frame.loc[filled.any(axis=1)]
    if not len(frame):
        raise InputError(f"{path} is empty")
    if not ragged:
        _check_widths(path, frame, text, separator, width)

    left_out = [line for at, line in top.items() if at < start]
    if has_marks:
        left_out += COMMENT.findall((content + "\n").split("\n", skipped)[-1])
    with_cells = [(line, _cells(line, separator)) for line in left_out]
    note_skipped(path, with_cells, frame.iloc[0].tolist(), notes)
    titles = [trimmed(row) for at, row in rows.items() if at < start and at not in comments]
    return frame.loc[:, filled.any(axis=0)], separator, titles


def _one_line_a_row(text: str, marks: str) -> str:
    """Replaces line breaks inside quoted cells by `_BREAK`. `marks` are the possible separators.

    Comments are matched in the same pass, so that a quote in a comment opens no cell, and a line
    inside a cell is not taken for a comment.
    """
    cell = rf'(?<![^\n{marks}]) *+"(?:[^"]++|"")*+"'
    comment = COMMENT.pattern.replace('"?', "", 1)
    return re.sub(f"(?m){comment}|{cell}", lambda found: found[0].replace("\n", _BREAK), text)


def _sample(path: Path, text: str) -> list[str]:
    """Returns the first lines that are neither empty nor comments."""
    lines = (line[0] for line in _FILLED_LINE.finditer(text) if not COMMENT.match(line[0]))
    if not (sample := list(itertools.islice(lines, SAMPLED_ROWS))):
        raise InputError(f"{path} is empty")
    return sample


def _check_breaks(path: Path, text: str, separator: str, width: int, notes: LoadingNotes) -> None:
    """Warns of cells with line breaks, and refuses one that two stray quotes made of whole rows."""
    rows = {at: line for at, line in enumerate(text.split("\n"), start=1) if _BREAK in line}
    between = " +" if separator == _SPACES else re.escape(separator) + "(?! )"  # unlike prose
    for at, line in rows.items():
        if all(len(re.findall(between, part)) >= width - 1 for part in line.split(_BREAK)):
            raise InputError(f"{path}, row {at}: a quote runs on over the next rows; close it")
    notes.warn(
        f"{path}: a cell runs over several lines in {len(rows):,} rows, such as row {min(rows)}"
    )


def _cells(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        line, separator = line.strip().replace("\t", " "), " "
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell longer than the csv module takes
        return line.split(separator)
    return [cell.strip() for cell in cells]


def _separator(sample: list[str], is_header: IsHeader, spaces: bool) -> tuple[str, int]:
    """Returns the first separator that splits most lines, and its usual number of cells.

    A later separator wins if only it splits the header, since cells may hold lists such as a;b.
    """
    found = []
    for separator in _SEPARATORS[: None if spaces else -1]:
        # Tabs and spaces at a line's ends alone separate nothing.
        split = [line for line in sample if len(_cells(line.strip(), separator)) > 1]
        # A comma needs half of the lines, and so does any separator in a file of two lines.
        needed = len(sample) if separator == "," or len(sample) <= 2 else len(sample) + 1
        if 2 * len(split) < needed:
            continue
        counts = collections.Counter(len(_cells(line, separator)) for line in split[::-1])
        found.append((separator, width := counts.most_common(1)[0][0]))
        for line in sample[:10]:
            alone = not any(earlier in line for earlier, _ in found[:-1])
            if alone and len(cells := _cells(line, separator)) == width and is_header(cells):
                return found[-1]
    return found[0] if found else (",", 1)


def _heads_row_names(sample: list[str], separator: str, width: int) -> bool:
    """Whether the header lacks a cell above the row names, as R's write.table leaves it.

    Those names are quoted, or they count from 1.
    """
    header, *rows = (_cells(line, separator) for line in sample)
    if len(header) != width - 1 or {len(row) for row in rows} != {width}:
        return False
    quoted = all(f'"{name}"' in sample[0] for name in header) and sample[1].startswith('"')
    counted = all(row[0] == str(at) for at, row in enumerate(rows, 1)) and len(rows) > 2
    return quoted or (counted and len(header) > 1 and all(map(str.isidentifier, header)))


def _parsed(path: Path, body: str, separator: str, width: int, skipped: int) -> pd.DataFrame:
    # pandas takes the width from the first line, so a dummy row stands for the skipped lines.
    # Where none was skipped it is an extra line, which moves every line number by one.
    extra = 0 if skipped else 1
    mark = " " if separator == _SPACES else separator
    top = mark.join("x" * width) + "\n" * (skipped + extra)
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
        cause = re.sub(r"(?<=line )\d+", lambda at: str(int(at[0]) - extra), str(error))
        cause = cause.rpartition("error: ")[2]
        cause = cause.replace("EOF inside string", "a quote is never closed,")
        raise InputError(f"cannot read {path} as a table: {cause.strip()}") from error
    frame.index += 1 - extra
    frame = frame.iloc[1:]
    if len(frame):
        frame = frame.apply(lambda column: column.str.strip())
    return frame.replace(_BREAK, "\n", regex=True) if _BREAK in body else frame


def _check_widths(path: Path, frame: pd.DataFrame, text: str, separator: str, width: int) -> None:
    """Refuses a row with a lost or added cell, which would move later cells into other columns."""
    filled = (frame != "").to_numpy()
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
