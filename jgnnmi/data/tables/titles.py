"""The titles and comments around a table, in a text file or on a workbook's sheet."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from pathlib import Path

from jgnnmi.data.notes import LoadingNotes

SAMPLED_ROWS = 200
# A mark and a space, so that an id such as #7 is no comment. Spreadsheets quote some comments.
COMMENT = re.compile(r'^[ \t]*"?(?:(?:#+|%+|//)(?: .*|[,;"\t]*)|sep=."?)$', re.MULTILINE)
COMMENT_MARKS = '#%/" \t'

IsHeader = Callable[[list[str]], bool]


def find_header(
    rows: Mapping[int, list[str]], comments: Container[int], width: int, is_header: IsHeader
) -> tuple[int, list[str]]:
    """Returns the header's position and its names, or 0 and no names if `is_header` knows none.

    `rows` holds the first filled rows by position, and `comments` says which are comments. The
    last comment above the table may be its header, as NumPy writes one, so its mark is left off.
    """
    plain = [at for at in rows if at not in comments][:10]
    for at in plain:
        names = [rows[at][0].removeprefix("#"), *rows[at][1:]]
        if is_header(names) and len(trimmed(names)) >= min(2, width):
            # Two rows of the same width above it are data, so this row only looks like a header.
            above = [len(trimmed(rows[before])) for before in plain if before < at]
            if above.count(len(trimmed(names))) < 2:
                return at, names
    leading = [at for at in rows if not plain or at < plain[0]]
    if leading and len(names := rows[leading[-1]]) == width and is_header(names):
        return leading[-1], names
    return 0, []


def note_skipped(
    path: Path, lines: Sequence[tuple[str, list[str]]], first_row: list[str], notes: LoadingNotes
) -> None:
    """Notes the skipped lines, each as text and as cells. One as wide as the table is a warning."""
    if lines:
        wide = [text for text, cells in lines if len(trimmed(cells)) == len(trimmed(first_row))]
        (notes.warn if wide else notes.tell)(
            f"{path}: skipped {len(lines):,} lines as titles or comments, such as "
            f"{(wide[0] if wide else lines[0][0])[:60]!r}"
        )


def trimmed(cells: list[str]) -> list[str]:
    """Returns the cells without the empty ones at the end."""
    return cells[: max((at + 1 for at, cell in enumerate(cells) if cell), default=0)]
