"""A user's table, from a file or a frame, with errors that name the row and the value."""

import dataclasses
import re
import unicodedata
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from jgnnmi.data.delimited import IsHeader, read_delimited
from jgnnmi.data.graph import is_path
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.errors import InputError
from jgnnmi.memory import check_room

_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
# Also what is meant as one number and is not written as one, such as 1,234.5 or 12%.
_NUMBER_LIKE = rf"{_NUMBER}|[-+\u2212(]?[$€£]? ?[-\u2212]?\d[\d.,' \u00a0\u202f]*[%$€£)]?"
_CODE = re.compile(r"[-+]?0\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_NO_VALUE = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "inf", "-inf"})
_SHOWN_COLUMNS, _SAMPLED_ROWS = 12, 100


def plain(name: object) -> str:
    """A column's name, whatever its letter case, spaces and underscores."""
    return re.sub(r"[\s_.:-]+", "", str(name)).casefold()


def loosely(text: str) -> str | float:
    """Equal for two spellings of one word or number."""
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    return float(text.replace(",", ".")) if re.fullmatch(_NUMBER, text) else text


def counts_up(cells: list[str], start: int = 0) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def looks_numeric(cell: str) -> bool:
    return re.fullmatch(_NUMBER_LIKE, cell) is not None


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """Columns are numbered from 0. The frame's index is what messages call each row.

    Attributes:
        names: The header, or None if there is none or if it may still be the first row.
        separator: None if the cells did not come from text.
        guessed: Whether the other rows have decided that the first is the header.
    """

    source: str
    frame: pd.DataFrame
    names: list[str] | None
    separator: str | None = None
    guessed: bool = False

    @classmethod
    def read(cls, given: Any, what: str, is_header: IsHeader, notes: LoadingNotes) -> "Table":
        if not is_path(given):
            return cls._of_frame(f"the {what}", given)
        path = Path(given).expanduser()
        if path.suffix.lower() in (".parquet", ".pq"):
            return cls._of_frame(str(path), _read_parquet(path))
        frame, separator = read_delimited(path, is_header, notes)
        table = cls(str(path), frame.set_axis(range(frame.shape[1]), axis=1), None, separator)
        return table.below_header() if is_header(table.first_row) else table

    @classmethod
    def _of_frame(cls, source: str, given: Any) -> "Table":
        try:
            frame = None if given is None else pd.DataFrame(given)
        except (ValueError, TypeError):
            frame = None
        if frame is None:
            raise InputError(f"{source} must be a path, a data frame or an array")
        names = None
        # An index of its own may hold the ids, even where the columns have no names.
        own_index = frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame)))
        if own_index or not isinstance(frame.columns, pd.RangeIndex):
            own = list(map(str, frame.columns))
            names = [str(n) * (n is not None and n not in own) for n in frame.index.names] + own
            index = frame.index.set_names([None] * frame.index.nlevels).to_frame(index=False)
            frame = frame.set_axis(range(len(own)), axis=1).reset_index(drop=True)
            frame = pd.concat([index, frame], axis=1)
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
        return cls(source, frame.set_axis(range(1, len(frame) + 1)), names)

    @property
    def columns(self) -> range:
        return range(self.frame.shape[1])

    @property
    def may_have_header(self) -> bool:
        return self.names is None and self.separator is not None

    @property
    def first_row(self) -> list[str]:
        return list(map(str, self.frame.iloc[0]))

    def below_header(self) -> "Table":
        return dataclasses.replace(self, frame=self.frame.iloc[1:], names=self.first_row)

    def with_guessed_header(self, notes: LoadingNotes) -> "Table":
        shown = ", ".join(self.first_row)[:60]
        notes.tell(f"{self.source}: row {self.frame.index[0]} was read as the header: {shown}")
        return dataclasses.replace(self.below_header(), guessed=True)

    def note_numbered_row(self, notes: LoadingNotes) -> None:
        if self.may_have_header and counts_up(self.first_row):
            notes.warn(
                f"{self.source}: the first row, {', '.join(self.first_row)}, was read as data; if "
                "it is the header that pandas writes, give the columns names"
            )

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def listed(self, columns: Collection[int]) -> str:
        names = [self.name(column) for column in list(columns)[:_SHOWN_COLUMNS]]
        return ", ".join(names) + f" and {len(columns) - len(names)} more" * (
            len(columns) > len(names)
        )

    def named(self, names: Collection[str]) -> list[int]:
        return [at for at, name in enumerate(self.names or ()) if plain(name) in names]

    def column(self, asked: str, flag: str) -> int:
        """By its name or, without a header, its number from 1."""
        exact = [at for at, name in enumerate(self.names or ()) if name == asked]
        found = exact or self.named([plain(asked)])
        if self.names is None and asked.isdecimal() and 0 < int(asked) <= len(self.columns):
            found = [int(asked) - 1]
        if len(found) != 1:
            raise self.unclear(f"{flag} is {asked!r}, which names {len(found)} columns")
        return found[0]

    def unclear(self, problem: str) -> InputError:
        if self.names is None:
            columns = f"it has no header, and its columns are numbered 1 to {len(self.columns)}"
        else:
            columns = f"its columns are {self.listed([c for c in self.columns if self.names[c]])}"
        return InputError(f"{self.source}: {problem}; {columns}")

    def fault(self, place: Any, problem: str) -> InputError:
        """`place` is a position among the rows, or a mask whose first row is meant."""
        at = np.argmax(place) if np.ndim(place) else place
        return InputError(f"{self.source}, row {self.frame.index[at]}: {problem}")

    def distinct(self, column: int) -> tuple[np.ndarray, pd.Index]:
        """Each row's code, and the text of each code. A missing value is empty text."""
        try:
            codes, values = pd.factorize(self.frame[column], use_na_sentinel=False)
        except (TypeError, NotImplementedError) as error:
            raise InputError(
                f"{self.source}: {self.name(column)} must hold one value a row"
            ) from error
        if self.separator is not None:
            return codes, values
        merged, texts = pd.factorize(pd.Index(map(_as_text, values), dtype=str))
        return merged[codes], texts

    def is_key(self, column: int, among: pd.Index) -> bool:
        """Whether no value repeats, and most are `among` those."""
        if is_list_like(self.frame[column].iloc[0]):
            return False
        head = dataclasses.replace(self, frame=self.frame.iloc[:_SAMPLED_ROWS])
        for table in (head, self):  # the first rows rule out most columns
            texts = table.distinct(column)[1]
            if len(texts) < len(table.frame) or np.mean(among.get_indexer(texts) >= 0) <= 0.5:
                return False
        return True

    def counts_rows(self, column: int, start: int = 0) -> bool:
        codes, texts = self.distinct(column)
        return len(texts) == len(codes) and counts_up(texts.tolist(), start)

    def is_numeric(self, column: int) -> bool:
        """By most of its values, so that a stray word is an error and not a new category."""
        if self.frame[column].dtype.kind in "biuf":
            return True
        if isinstance(self.frame[column].dtype, pd.CategoricalDtype):
            return False
        codes, texts = self.distinct(column)
        counts = np.bincount(codes, minlength=len(texts))[:1000]
        texts = texts[:1000].tolist()
        if any(map(_CODE.fullmatch, texts)):  # 007 is a code, and no 7
            return False
        numbers = counts[list(map(looks_numeric, texts))].sum()
        return (
            numbers > 0 and 2 * numbers >= counts[[t.lower() not in _NO_VALUE for t in texts]].sum()
        )

    def numbers(self, columns: list[int]) -> np.ndarray:
        """Those columns as float32. A file writes all its decimals with points, or with commas."""
        check_room(4.0 * len(self.frame) * len(columns), self.source)
        values = np.empty((len(self.frame), len(columns)), np.float32)
        marks: dict[str, InputError | None] = {}
        for place, column in enumerate(columns):
            cells = self.frame[column]
            if cells.dtype.kind in "biuf":
                parsed = cells.to_numpy(float, na_value=np.nan)
            else:
                parsed = self._parsed(column, marks)
            if (wrong := ~(np.abs(parsed) <= np.finfo(np.float32).max)).any():
                value = _as_text(cells.iloc[np.argmax(wrong)])
                raise self.fault(
                    wrong,
                    f"{self.name(column)} is {repr(value) if value else 'empty'}, and must be a "
                    "finite number; correct it, or name the column in ignore_columns or "
                    "categorical_columns",
                )
            values[:, place] = parsed
        for doubt in filter(None, marks.values()):
            raise doubt
        return values

    def _parsed(self, column: int, marks: dict[str, InputError | None]) -> np.ndarray:
        """`marks` gathers the decimal marks so far, each with any doubt that no number ended."""
        codes, texts = self.distinct(column)
        numbers = [text if re.fullmatch(_NUMBER, text) else "nan" for text in texts.tolist()]
        for mark in ".,":
            if not (marked := [text for text in numbers if mark in text]):
                continue
            doubt = self.fault(
                codes == numbers.index(marked[0]),
                f"{self.name(column)} is {marked[0]!r}, whose mark may be for decimals or for "
                "thousands; write every number with a decimal point and nothing between "
                "thousands, and separate the cells with commas or tabs",
            )
            if marks.keys() - {mark}:
                raise doubt
            usual = mark == ("," if self.separator == ";" else ".")
            # No format writes the decimals 1.5 and 2 as 1.500 and 2.
            padded = any(t.endswith("0") for t in marked) and any(map(str.isdecimal, numbers))
            if not all(map(_THOUSANDS.fullmatch, marked)):
                marks[mark] = None
            elif padded or not usual:
                marks.setdefault(mark, doubt)
        return np.array([text.replace(",", ".") for text in numbers], float)[codes]


def _as_text(value: Any) -> str:
    """pandas keeps whole numbers as floats once one is missing."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if not is_list_like(value) and pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else value)


def _read_parquet(path: Path) -> pd.DataFrame:
    import pyarrow.parquet  # only here, since it is slow to import

    try:
        facts = pyarrow.parquet.read_metadata(path)
        check_room(4.0 * facts.num_rows * facts.num_columns, "its rows")
        return pd.read_parquet(path)
    except Exception as error:  # a damaged file can raise nearly anything
        raise InputError(f"cannot read {path}: {error}") from error
