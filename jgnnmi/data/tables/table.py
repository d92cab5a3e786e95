"""A user's table, from a file or a frame, with errors that name the row and the value."""

import dataclasses
import decimal
import re
import unicodedata
from collections.abc import Callable, Collection, Container, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from jgnnmi.data.arrays import as_array
from jgnnmi.data.graph import is_path
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables import formats
from jgnnmi.data.tables.delimited import read_delimited
from jgnnmi.data.tables.titles import IsHeader, trimmed
from jgnnmi.data.tables.workbooks import read_sheet
from jgnnmi.data.text import read_text
from jgnnmi.errors import InputError
from jgnnmi.memory import check_room

_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"
# Also what is meant as one number and is not written as one, such as 1,234.5 or 12%.
_NUMBER_LIKE = rf"{_NUMBER}|[-+\u2212(]?[$€£]? ?[-\u2212]?\d[\d.,' \u00a0\u202f]*[%$€£)]?"
_CODE = re.compile(r"[-+]?0\d+")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "<na>"})
MISSING |= {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
_NO_VALUE = MISSING | {"inf", "-inf"}
# Neo4j heads its columns personId:ID(Person), :START_ID and age:int, and Neptune ~id and age:Int.
_NEO4J = re.compile(
    r"[^:]*:((?:START_|END_)?ID)(?:\(.*\))?|([^:]+):(?i:int|long|float|double|string)"
)
_SHOWN_COLUMNS, _SAMPLED_ROWS, _MOST_PARTS = 12, 100, 8

Row = tuple[int, list[str]]


def plain(name: object) -> str:
    """Normalises a column's name: no letter case, spaces, underscores or Neo4j type."""
    typed = _NEO4J.fullmatch(str(name))
    return re.sub(r"[\s_.:~-]+", "", typed[1] or typed[2] if typed else str(name)).casefold()


def loosely(text: str) -> str | float:
    """Normalises a value, so that two spellings of one word or one number are equal."""
    text = unicodedata.normalize("NFKC", text).casefold().strip()
    return float(text.replace(",", ".")) if re.fullmatch(_NUMBER, text) else text


def whole_spelled(text: str) -> str:
    """Writes 1.2e+01 or 12.0, as NumPy, R and spreadsheets may, as 12. Other text is unchanged."""
    if not re.fullmatch(r"-?\d{1,30}(\.\d*|(\.\d*)?[eE][-+]?\d\d?)", text):
        return text
    number = decimal.Decimal(text)
    return str(int(number)) if number == int(number) else text


def rejoined(parts: Sequence[str], exists: Callable[[str], object]) -> dict[str, Sequence[str]]:
    """Mends names that hold commas in a list that was split at commas. Maps each to its parts."""
    names, start = dict[str, Sequence[str]](), 0
    while start < len(parts):
        runs = (parts[start:end] for end in range(min(start + _MOST_PARTS, len(parts)), start, -1))
        whole = (run for run in runs if exists(",".join(run)) and not all(map(exists, run)))
        run = next(whole, parts[start : start + 1])
        names[",".join(run)] = run
        start += len(run)
    return names


def counts_up(cells: list[str], start: int = 0) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def looks_numeric(cell: str) -> bool:
    return re.fullmatch(_NUMBER_LIKE, cell) is not None


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """A table's cells. Columns are numbered from 0, and the index has the row numbers for errors.

    Attributes:
        names: The header, or None if there is none or if it may still be the first row.
        separator: None if the cells have types of their own, as in a frame; otherwise they are all
            text. A workbook has a comma, since its numbers are spelled as in such a file.
        guessed: Whether the other rows have decided that the first is the header.
        titles: The cells of each line that was skipped above the header, but for comments.
    """

    source: str
    frame: pd.DataFrame
    names: list[str] | None
    separator: str | None = None
    guessed: bool = False
    titles: Sequence[list[str]] = ()

    @classmethod
    def read(
        cls,
        given: Any,
        what: str,
        is_header: IsHeader | None,
        notes: LoadingNotes,
        encoding: str | None = None,
        sheet: str | None = None,
    ) -> "Table":
        """Reads a file or a frame. `what` it holds is nodes, edges, features, members or logits.

        `is_header` recognises a header by its cells. With None the caller finds the header, and
        rows may differ in length.
        """
        if not is_path(given):
            return cls._of_frame(f"the {what}", given)
        kind = formats.kind_of(path := Path(given).expanduser())
        if kind in (".parquet", ".pq") or path.is_dir():
            return cls._of_frame(str(path), formats.read_parquet(path))
        if kind in (".feather", ".arrow"):
            return cls._of_frame(str(path), formats.read_feather(path))
        if kind == ".npy":
            return cls._of_frame(str(path), np.array(as_array(path, what)))
        if kind == ".graphml":
            return cls._of_frame(str(path), formats.read_graphml(path, what))
        if kind == ".gml":
            return cls._of_frame(str(path), formats.read_gml(path, what, encoding))
        if kind in (".json", ".jsonl", ".ndjson", ".gexf"):
            raise InputError(f"{path}: {kind} files are not read; save the {what} as .csv")
        ragged, is_header = is_header is None, is_header or (lambda _: False)
        if kind in (".xlsx", ".xlsm"):
            separator = ","
            frame, titles = read_sheet(path, what, sheet, is_header, notes)
        else:
            text = _without_dicts(read_text(path, encoding), what)
            # An id may hold spaces, and a list of members has no other column.
            spaces = what != "members" or text.startswith('"')
            frame, separator, titles = read_delimited(
                path, text, is_header, notes, ragged=ragged, spaces=spaces
            )
        frame = frame.set_axis(range(frame.shape[1]), axis=1)
        table = cls(str(path), frame, None, separator, titles=titles)
        return table.below_header() if is_header(table.first_row) else table

    @classmethod
    def _of_frame(cls, source: str, given: Any) -> "Table":
        problem = f"{source} must be a path, a data frame or an array of rows"
        if given is None:
            raise InputError(problem)
        try:
            frame = pd.DataFrame(given)
        except (ValueError, TypeError) as error:
            raise InputError(problem) from error
        names = None
        # An index of its own may hold the ids, even where the columns have no names.
        own_index = frame.index.name or not frame.index.equals(pd.RangeIndex(len(frame)))
        if own_index or not isinstance(frame.columns, pd.RangeIndex):
            own = list(map(str, frame.columns))
            names = ["" if n is None or n in own else str(n) for n in frame.index.names] + own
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

    def check_titles(self, is_row: Callable[[list[str]], bool]) -> None:
        """Refuses a skipped title that looks like data, as sorting or prepending can leave one."""
        for cells in self.titles:
            if len(cells) == len(self.columns) and is_row(cells):
                raise InputError(
                    f"{self.source}: {', '.join(cells)[:60]!r} stands above the header, and looks "
                    "like data; move it down or, if it is a title, begin it with '# '"
                )

    def name(self, column: int) -> str:
        return (self.names and self.names[column]) or f"column {column + 1}"

    def listed(self, columns: Collection[int]) -> str:
        names = [self.name(column) for column in list(columns)[:_SHOWN_COLUMNS]]
        more = len(columns) - len(names)
        return ", ".join(names) + (f" and {more} more" if more else "")

    def named(self, names: Collection[str]) -> list[int]:
        return [at for at, name in enumerate(self.names or ()) if plain(name) in names]

    def called(self, asked: str) -> list[int]:
        """The columns that a user may mean by `asked`."""
        if self.names is None:
            is_number = asked.isdecimal() and 0 < int(asked) <= len(self.columns)
            return [int(asked) - 1] if is_number else []
        exact = [column for column in self.columns if self.name(column) == asked]
        return exact or self.named([plain(asked)])

    def column(self, asked: str, flag: str) -> int:
        """By its name or, without a header, its number from 1."""
        if len(found := self.called(asked)) != 1:
            raise self.unclear(f"{flag} is {asked!r}, which names {len(found)} columns")
        return found[0]

    def unclear(self, problem: str) -> InputError:
        """Returns an error about the table as a whole, which lists its columns."""
        if self.names is None:
            columns = f"it has no header, and its columns are numbered 1 to {len(self.columns)}"
        else:
            columns = f"its columns are {self.listed([c for c in self.columns if self.names[c]])}"
        return InputError(f"{self.source}: {problem}; {columns}")

    def fault(self, place: Any, problem: str) -> InputError:
        """Returns an error about one row.

        `place` is its position, or a mask that it is first in.
        """
        at = np.argmax(place) if np.ndim(place) else place
        return InputError(f"{self.source}, row {self.frame.index[at]}: {problem}")

    def distinct(self, column: int) -> tuple[np.ndarray, pd.Index]:
        """Factorises a column into each row's code and each code's text. A missing value is ""."""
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

    def rows(self, ids: Container[str]) -> list[Row]:
        """Each row's number and cells, the header too, without trailing blanks.

        A row that begins with # is a comment, unless that is one of `ids`.
        """
        columns = (texts[codes] for codes, texts in map(self.distinct, self.columns))
        listed = list(zip(self.frame.index, map(list, zip(*columns, strict=True)), strict=True))
        if self.names:
            listed.insert(0, (0, self.names))
        return [
            (number, trimmed(cells))
            for number, cells in listed
            if cells and (not cells[0].startswith("#") or cells[0] in ids)
        ]

    def is_key(self, column: int, among: pd.Index) -> bool:
        """Whether no value in the column repeats, and most of them are in `among`."""
        if is_list_like(self.frame[column].iloc[0]):
            return False
        head = dataclasses.replace(self, frame=self.frame.iloc[:_SAMPLED_ROWS])
        for table in (head, self):  # the first rows rule out most columns
            texts = table.distinct(column)[1]
            if len(texts) < len(table.frame) or np.mean(among.get_indexer(texts) >= 0) <= 0.5:
                return False
        return True

    def sample(self, column: int) -> list[str]:
        """Returns the column's first cells as text, without the missing ones."""
        cells = self.frame[column].dropna()
        filled = cells if self.separator is None else cells[cells != ""]
        texts = map(_as_text, filled.iloc[:_SAMPLED_ROWS].tolist())
        return [text for text in texts if text.lower() not in MISSING]

    def counts_rows(self, column: int, start: int = 0) -> bool:
        codes, texts = self.distinct(column)
        return len(texts) == len(codes) and counts_up(texts.tolist(), start)

    def is_numeric(self, column: int) -> bool:
        """Whether most values are numbers, so that a stray word is an error and not a category."""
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
        filled = counts[[text.lower() not in _NO_VALUE for text in texts]].sum()
        return numbers > 0 and 2 * numbers >= filled

    def numbers(self, columns: list[int]) -> np.ndarray:
        """Those columns as float32, with NaN for a missing number.

        A file writes all its decimals with points, or with commas.
        """
        check_room(4.0 * len(self.frame) * len(columns), self.source)
        values = np.empty((len(self.frame), len(columns)), np.float32)
        marks: dict[str, InputError | None] = {}
        for place, column in enumerate(columns):
            cells = self.frame[column]
            if cells.dtype.kind in "biuf":
                parsed = cells.to_numpy(float, na_value=np.nan)
            else:
                parsed = self._parsed(column, marks)
            if (wrong := np.abs(parsed) > np.finfo(np.float32).max).any():
                value = _as_text(cells.iloc[np.argmax(wrong)])
                raise self.fault(
                    wrong,
                    f"{self.name(column)} is {value!r}, and must be a "
                    "finite number; correct it, or name the column in ignore_columns or "
                    "categorical_columns",
                )
            values[:, place] = parsed
        for doubt in filter(None, marks.values()):
            raise doubt
        return values

    def exact_numbers(self, column: int) -> np.ndarray:
        """One column in 64 bits, where order matters, with NaN for whatever is no number."""
        codes, texts = self.distinct(column)
        if not texts.str.contains(".", regex=False).any():
            texts = texts.str.replace(",", ".")
        return pd.to_numeric(texts, errors="coerce").to_numpy(float)[codes]

    def _parsed(self, column: int, marks: dict[str, InputError | None]) -> np.ndarray:
        """Parses a column of text, with NaN for a missing number and infinity for any other word.

        `marks` collects the file's decimal marks. A mark that may separate thousands maps to an
        error, which the caller raises unless a later number shows it to be decimal.
        """
        codes, texts = self.distinct(column)
        numbers = [
            text if re.fullmatch(_NUMBER, text) else "nan" if text.lower() in MISSING else "inf"
            for text in texts.tolist()
        ]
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
    """Returns a cell as text. 3.0 is 3, since pandas makes floats of a column that has a gap."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if not is_list_like(value) and pd.isna(value):
        return ""
    return str(int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else value)


def _without_dicts(text: str, what: str) -> str:
    """Replaces the Python dict with which networkx ends each edge by the weight in it, if any."""

    def weight(found: re.Match[str]) -> str:
        given = re.search(r"'weight': (?:np\.\w+\()?([-+.\deE]+)", found[0])
        return found[1] + (given[1] if given else "1") if weighted else ""

    if what != "edges" or "{" not in text:
        return text
    weighted = "'weight': " in text
    return re.sub(r"(?m)([ ,;\t])\{(?:'.*)?\}$", weight, text)
