"""What a column holds, by its name and its cells; and which columns only the user can settle."""

import re

import numpy as np
from pandas.api.types import is_list_like

from jgnnmi.data.tables.node_table import ID_LIKE
from jgnnmi.data.tables.split_columns import may_mark_members
from jgnnmi.data.tables.table import Table

_FEW_CATEGORIES, _MOST_CATEGORIES = 20, 1000
_FRACTION = r"[.,]\d*[1-9]"
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_LIST = re.compile(
    rf"\[\s*{_NUMBER}(?:[,;\s]+(?:{_NUMBER}|nan|\.\.\.))*+[,\s]*\]"  # [0.1 0.2]
    rf"|\(?{_NUMBER}(?:\s*[,;|]\s*{_NUMBER})++\)?"  # 0.1, 0.2
    rf"|(?=.*\.){_NUMBER}(?: +{_NUMBER})++|\d(?: \d)++"  # 0.1 0.2, but no phone number
)
# These are one number each: 0,5 and 1,234.5 and 1.234,5 and 1 234.5.
_ONE_NUMBER = re.compile(
    r"[-+(]?(?:\d+,\d+(?:[eE][-+]?\d+)?|\d{1,3}(?:,\d\d)*(?:[,. ]\d{3})+(?:[.,]\d+)?)\)?"
)
_INDEX_NAME = re.compile(r"(?i).+[\s_.-](index|idx)")
_CODE_NAME = re.compile(r"(?i)phone|mobile|zip|post(al)?.?code|(\b|_)(tel|fax|ssn|plz|iban)(\b|_)")
_TIME_NAME = re.compile(r"(?i)time|date|created|updated|(\b|_)(at|ts)$")


def kind_of_column(table: Table, column: int, reads_lists: bool = True) -> str:
    """Returns `numeric`, `vector`, `categorical`, or `text` for a column that is no feature."""
    cells = table.frame[column]
    if table.names and not table.names[column]:
        return "text"
    if cells.dtype == object and any(map(is_list_like, cells)):
        return "vector"
    if table.names and ID_LIKE.fullmatch(table.names[column]):
        # Fractions, such as a price_index of 1.5, are measurements and not ids.
        fractions = table.is_numeric(column) and table.distinct(column)[1].str.contains(_FRACTION)
        return "numeric" if np.any(fractions) else "text"
    if reads_lists and cells.dtype.kind == "O" and _are_lists(table.sample(column)):
        return "vector"
    if table.is_numeric(column):
        # An index that was saved, read back and saved again has a name such as X.
        start = {str(len(cells) - 1): 0, str(len(cells)): 1}.get(str(cells.iloc[-1]))
        is_index = start is not None and table.counts_rows(column, start)
        return "text" if is_index and len(cells) > _FEW_CATEGORIES else "numeric"
    filled, distinct = _counts(table, column)
    rare = distinct == filled or distinct > max(_FEW_CATEGORIES, min(filled / 2, _MOST_CATEGORIES))
    return "text" if rare else "categorical"


def plainly_numeric(table: Table, column: int) -> bool:
    """Whether the column has numbers, or lists of them, under a name that suggests no id."""
    if not table.names or not table.names[column] or ID_LIKE.fullmatch(table.names[column]):
        return False
    return kind_of_column(table, column) == "vector" or table.is_numeric(column)


def doubt_about(table: Table, column: int, kind: str) -> str | None:
    """Why a column of that kind may be meant otherwise, or None."""
    name, sample = table.name(column), table.sample(column)
    if not sample:
        return None
    if table.names and not table.names[column]:
        # An index stands before the named columns, and notes beside a table fill few rows.
        is_data = any(table.names[:column]) and 2 * _counts(table, column)[0] > len(table.frame)
        return "has no name" if is_data else None
    values = table.distinct(column)[1].tolist() if kind == "categorical" else sample
    if may_mark_members(name, values):
        return "may say which nodes are trained on (for train, validation and test, --split_column)"
    if kind == "numeric" and _are_codes(name, sample):
        return f"may be codes, such as phone numbers, and not amounts ({sample[0][:20]})"
    if kind != "text":
        return None
    filled, distinct = _counts(table, column)
    if _INDEX_NAME.fullmatch(name) and not _numbers_the_rows(table, column):
        return "may be a measure or an id"
    if 1 < distinct <= filled / 2:
        return f"may be ids, text or {distinct:,} categories"
    return None


def numbers_in(text: str) -> list[str]:
    """The items of a list that is written as text."""
    return re.split(r"\s*[,;|]\s*|\s+", text.strip("[]() \n").removesuffix(","))


def _are_lists(sample: list[str]) -> bool:
    lists = [text for text in sample if not _ONE_NUMBER.fullmatch(text) and _LIST.fullmatch(text)]
    return 2 * len(lists) > len(sample)


def _are_codes(name: str, sample: list[str]) -> bool:
    """Whether these are whole numbers under a name such as phone, or long and of similar length."""
    if not all(text.removeprefix("+").isdecimal() for text in sample):
        return False
    shortest, longest = min(map(len, sample)), max(map(len, sample))
    if _CODE_NAME.search(name) and len(set(sample)) > 1 and shortest >= 4:
        return True
    return shortest >= 9 and longest - shortest <= 2 and not _TIME_NAME.search(name)


def _numbers_the_rows(table: Table, column: int) -> bool:
    """Whether it has each row's number once, in any order."""
    values, rows = set(table.distinct(column)[1].tolist()), len(table.frame)
    runs = (set(map(str, range(start, start + rows))) for start in (0, 1))
    return rows > _FEW_CATEGORIES and values in runs


def _counts(table: Table, column: int) -> tuple[int, int]:
    """How many cells are filled, and with how many values."""
    codes, texts = table.distinct(column)
    return int(np.sum((texts != "")[codes])), int(np.sum(texts != ""))
