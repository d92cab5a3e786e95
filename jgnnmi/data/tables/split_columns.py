"""The columns of a node table that say which nodes are for training, validation and testing.

None of them may become a feature: a model would read membership off its own input.
"""

import re
from collections.abc import Collection

import numpy as np

from jgnnmi.data.parts import Parts
from jgnnmi.data.tables.table import Table, plain, whole_spelled
from jgnnmi.errors import InputError

TRAIN, VALIDATION = ("train", "training"), ("val", "valid", "validation", "dev")
TEST = ("test", "testing")
PART_WORDS = TRAIN + VALIDATION + TEST
TRUE, FALSE = ("1", "1.0", "true", "t", "yes", "y"), ("0", "0.0", "false", "f", "no", "n")

_MOST_PARTS = 10
_SPLIT_NAME = re.compile(r".*split\d*|partition|.*(train|val|valid|test)masks?\d*")
_MEMBER_NAME = re.compile(r"(is|in)?(member|train(ing|ed)?(set)?)(mask)?|(is|in)test(set)?")


def read_parts(
    table: Table, asked: str | None, settled: Collection[int]
) -> tuple[Parts | None, list[int]]:
    """The split, and its columns: the one `asked` for, masks, or else one named `split`.

    `settled` columns have another use.
    """

    def named(names: Collection[str]) -> list[int]:
        return [column for column in table.named(names) if column not in settled]

    masks = [named([f"{word}mask" for word in part]) for part in (TRAIN, VALIDATION, TEST)]
    mask_columns = [column for found in masks for column in found]
    if asked is not None:
        column = table.column(asked, "split_column")
        return _of_words(table, column), [column, *mask_columns]
    if masks[0] and all(len(found) <= 1 for found in masks):
        none = np.zeros(len(table.frame), bool)
        return Parts(*(_mask(table, at[0]) if at else none for at in masks)), mask_columns
    if len(found := named(["split"])) == 1:
        words = {text.casefold() for text in table.sample(found[0])}
        if words and words.issubset(PART_WORDS):
            return _of_words(table, found[0]), found
    return None, []


def may_mark_members(name: str, values: list[str]) -> bool:
    """Whether a column with this name and these values may be a split."""
    words = {value.casefold() for value in values}
    if _SPLIT_NAME.fullmatch(plain(name)) and len(words) <= _MOST_PARTS:
        return True
    if _MEMBER_NAME.fullmatch(plain(name)) and words <= {*TRUE, *FALSE, ""}:
        return True
    return bool(words & {*TRAIN} and words & {*VALIDATION, *TEST}) and len(words) <= _MOST_PARTS


def _of_words(table: Table, column: int) -> Parts:
    codes, texts = table.distinct(column)
    words = [text.casefold() for text in texts.tolist()]
    if unknown := set(words) - {*PART_WORDS, ""}:
        raise InputError(
            f"{table.source}: {table.name(column)} must say train, validation, test or nothing, "
            f"not {min(unknown)!r}"
        )
    return Parts(*(np.isin(words, part)[codes] for part in (TRAIN, VALIDATION, TEST)))


def _mask(table: Table, column: int) -> np.ndarray:
    """Reads a column of true and false, in any usual spelling. An empty cell is false."""
    codes, texts = table.distinct(column)
    words = [whole_spelled(text).casefold() for text in texts.tolist()]
    if (wrong := ~np.isin(words, (*TRUE, *FALSE, ""))).any():
        raise table.fault(
            wrong[codes],
            f"{table.name(column)} is {texts[wrong][0][:40]!r}, and a mask must be true or false; "
            "correct it, or name the column in --ignore_columns",
        )
    return np.isin(words, TRUE)[codes]
