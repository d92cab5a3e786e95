"""The columns of a node table that say which nodes are for training, validation and testing.

None of them may become a feature: a model would read membership off its own input.
"""

import re
from collections.abc import Collection

import numpy as np

from jgnnmi.data.parts import Parts, parts_named
from jgnnmi.data.tables.table import Table, plain, whole_spelled
from jgnnmi.errors import InputError

_PART_NAMES = ("train(?:ing)?", "(?:val|valid|validation|dev)", "test(?:ing)?")
_MOST_PARTS = 10
_TRUE, _FALSE = ("1", "true", "t", "yes", "y"), ("0", "false", "f", "no", "n", "")
_SPLIT_NAME = re.compile(r".*split\d*|partition|.*(train|val|valid|test)masks?\d*")
_MEMBER_NAME = re.compile(r"(is|in)?(member|train(ing|ed)?(set)?)(mask)?|(is|in)test(set)?")


def read_parts(
    table: Table, asked: str | None, settled: Collection[int]
) -> tuple[Parts | None, list[int]]:
    """The split, and its columns: the one `asked` for, masks, or else one named `split`.

    `settled` columns have another use.
    """
    masks = [_named(table, f"{part}mask", settled) for part in _PART_NAMES]
    mask_columns = [column for found in masks for column in found]
    if asked is not None:
        column = table.column(asked, "split_column")
        return _of_words(table, column), [column, *mask_columns]
    if masks[0] and all(len(found) <= 1 for found in masks):
        none = np.zeros(len(table.frame), bool)
        return Parts(*(_mask(table, at[0]) if at else none for at in masks)), mask_columns
    named = _named(table, "split", settled)
    if len(named) == 1 and _names_parts(table.sample(named[0])):
        return _of_words(table, named[0]), named
    return None, []


def may_mark_members(name: str, values: list[str]) -> bool:
    """Whether a column with this name and these values may be a split."""
    words = {value.casefold() for value in values}
    if _SPLIT_NAME.fullmatch(plain(name)) and len(words) <= _MOST_PARTS:
        return True
    if _MEMBER_NAME.fullmatch(plain(name)) and words <= {*_TRUE, *_FALSE, "0.0", "1.0"}:
        return True
    train, *others = (any(re.fullmatch(part, word) for word in words) for part in _PART_NAMES)
    return train and any(others) and len(words) <= _MOST_PARTS


def _named(table: Table, pattern: str, settled: Collection[int]) -> list[int]:
    names = enumerate(table.names or ())
    return [at for at, name in names if re.fullmatch(pattern, plain(name)) and at not in settled]


def _names_parts(texts: list[str]) -> bool:
    words = {text.casefold() for text in texts}
    return bool(words) and all(re.fullmatch("|".join(_PART_NAMES), word) for word in words)


def _of_words(table: Table, column: int) -> Parts:
    codes, texts = table.distinct(column)
    try:
        return parts_named(texts.tolist(), codes)
    except InputError as error:
        raise InputError(f"{table.source}: {table.name(column)} {error}") from error


def _mask(table: Table, column: int) -> np.ndarray:
    codes, texts = table.distinct(column)
    words = [whole_spelled(text).casefold() for text in texts.tolist()]
    if (wrong := ~np.isin(words, _TRUE + _FALSE)).any():
        raise table.fault(
            wrong[codes],
            f"{table.name(column)} is {texts[wrong][0][:40]!r}, and a mask must be true or false; "
            "correct it, or name the column in --ignore_columns",
        )
    return np.isin(words, _TRUE)[codes]
