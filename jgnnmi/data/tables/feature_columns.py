"""Features from a table's columns: numbers as they are, and categories one-hot."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import DEGREE_FEATURE, Features
from jgnnmi.data.limits import check_size
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.column_kinds import doubt_about, kind_of_column, numbers_in
from jgnnmi.data.tables.node_table import ID_LIKE, values_of
from jgnnmi.data.tables.table import MISSING, Table
from jgnnmi.errors import InputError

MARK = "=(missing)"  # ends the name of a feature that marks missing numbers, as a category would

_SHOWN_DOUBTS = 8


class Block(NamedTuple):
    """Some features, with a row a node, and their names if they have any.

    `inferred` lists what was taken from the rows and not declared, as `Graph.inferred` does.
    """

    values: Features
    names: Sequence[str] | None = None
    inferred: tuple[str, ...] = ()


class Declared(NamedTuple):
    """What is known of a table's columns before its rows are read.

    Attributes:
        categorical: The categorical columns, each with its values if the schema lists them.
        ranged: The columns that the schema gives a range, and so declares numeric.
        numeric: The columns that the user or a saved model takes as numbers, however they look.
        unused: The columns that a saved model does not read, so that ambiguity in them is harmless.
        missing: The ranged columns in which the schema allows missing numbers.
        days: Parses a column as dates, or returns None if it holds none.
        ordered: Whether `date_order` was given.
        spellings: The option `spellings`, for categories that differ only in spelling.
        first_format: Whether to read as for a saved model of format 1, which took no lists from
            text and kept two Unicode forms of a category apart.
    """

    categorical: Mapping[int, Sequence[str] | None]
    ranged: Collection[int]
    numeric: Collection[int]
    unused: Collection[int]
    missing: Collection[int]
    days: Callable[[int], np.ndarray | None]
    ordered: bool
    spellings: str | None
    first_format: bool


def column_features(
    table: Table, columns: list[int], declared: Declared, notes: LoadingNotes
) -> tuple[list[Block], list[str]]:
    """Returns the features, numeric ones first, and what was inferred of the columns' kinds."""
    kinds, dated = _by_kind(table, columns, declared)
    numeric = kinds["numeric"]
    blocks = [_vectors(table, column) for column in kinds["vector"]]
    one_hot = [_one_hot(table, column, declared, notes) for column in kinds["categorical"]]
    if kinds["categorical"]:
        notes.tell(f"{table.source}: one-hot encoded {table.listed(kinds['categorical'])}")
    if dated:
        notes.tell(f"{table.source}: read {table.listed(dated)} as dates, in days since 1899-12-30")
    if kinds["text"]:
        notes.warn(
            f"{table.source}: left out {table.listed(kinds['text'])}, as ids, free text or empty; "
            "--categorical_columns or --numeric_columns keeps a column"
        )
    # A list is missing as a whole, so its first number stands for it.
    gaps: dict[int, Any] = {
        column: np.isnan(block.values[:, :1]).any(axis=1)
        for column, block in zip(kinds["vector"], blocks, strict=True)
    }
    if numeric:
        values = table.numbers([column for column in numeric if column not in dated])
        for column, days in dated.items():
            values = np.insert(values, numeric.index(column), days, axis=1)
        blocks.insert(0, Block(values, table.names and list(map(table.name, numeric))))
        gaps = dict(zip(numeric, np.isnan(values).T, strict=True)) | gaps
    for block in blocks:
        np.nan_to_num(block.values, copy=False)
    blocks += one_hot + _marks(table, gaps, declared, notes)
    inferred = [
        f"that {table.name(column)} is {what}"
        for what, found in (("no feature", kinds["text"]), ("numeric", numeric + kinds["vector"]))
        for column in found
        if column not in declared.ranged and table.names and table.names[column]
    ]
    guessed = (c for c in dated if not (c in declared.ranged and declared.ordered))
    return blocks, [*inferred, *(f"the dates of {table.name(c)} (date_order)" for c in guessed)]


def _by_kind(
    table: Table, columns: list[int], declared: Declared
) -> tuple[dict[str, list[int]], dict[int, np.ndarray]]:
    """The columns of each kind, and the days of those numeric ones that hold dates."""
    kinds: dict[str, list[int]] = {"numeric": [], "vector": [], "categorical": [], "text": []}
    dated, doubts = {}, []
    for column in columns:
        if column in declared.categorical:
            kinds["categorical"].append(column)
            continue
        is_used = column not in declared.unused
        kind = kind_of_column(table, column, is_used and not declared.first_format)
        named = not table.names or (
            table.names[column] and not ID_LIKE.fullmatch(table.name(column))
        )
        if named and is_used and kind != "vector" and (days := declared.days(column)) is not None:
            dated[column] = days
        elif (
            is_used and column not in declared.numeric and (why := doubt_about(table, column, kind))
        ):
            doubts.append(f"{table.name(column)} {why}")
        is_number = column in dated or column in declared.ranged or column in declared.numeric
        kinds["numeric" if is_number and kind != "vector" else kind].append(column)
    if doubts:
        raise InputError(
            f"{table.source}: {'; '.join(doubts[:_SHOWN_DOUBTS])}. Name such a column in "
            "--ignore_columns or, if it is a feature, in --numeric_columns or --categorical_columns"
        )
    return kinds, dated


def column_of(feature: str) -> str:
    """Returns a feature's column: city for city=Oslo.

    Any other name, even age>=18, is unchanged.
    """
    return re.split(r"(?<![<>!=])=(?!=)", feature)[0]


def _marks(
    table: Table, gaps: Mapping[int, np.ndarray], declared: Declared, notes: LoadingNotes
) -> list[Block]:
    """Returns the 0/1 features that mark missing numbers. `gaps` has each column's missing rows.

    A missing number becomes 0, since a mean would be a statistic of private rows and of non-
    members. A column with a declared range is marked only if the schema says so, so that no row
    decides the model's shape.
    """
    found = [column for column, rows in gaps.items() if rows.any()]
    marked = [c for c in gaps if c in declared.missing or (c in found and c not in declared.ranged)]
    if found:
        unmarked = [column for column in found if column not in marked]
        more = f", but for {table.listed(unmarked)}, which the schema does not list as missing"
        notes.warn(
            f"{table.source}: {sum(rows.sum() for rows in gaps.values()):,} numbers are missing in "
            f"{table.listed(found)}; each is 0, and a further feature marks "
            f"it{more if unmarked else ''}"
        )
    if not marked:
        return []
    marks = np.column_stack([gaps[column] for column in marked]).astype(np.float32)
    return [Block(marks, [table.name(column) + MARK for column in marked])]


def _one_hot(table: Table, column: int, known: Declared, notes: LoadingNotes) -> Block:
    declared = known.categorical.get(column)
    places, values = values_of(
        table, column, declared, known.spellings, notes, as_typed=known.first_format
    )
    if empty := np.sum(places < 0):
        notes.tell(f"{table.source}: {table.name(column)} is empty, so all 0, in {empty:,} rows")
    rows = np.flatnonzero(places >= 0)
    entries = np.ones(len(rows), np.float32), (rows, places[rows])
    matrix = scipy.sparse.csr_array(entries, shape=(len(places), len(values)))
    inferred = () if declared else (f"the categories of {table.name(column)}",)
    return Block(matrix, [f"{table.name(column)}={value}" for value in values], inferred)


def _vectors(table: Table, column: int) -> Block:
    def as_row(cell: Any) -> np.ndarray:
        try:
            return np.asarray(numbers_in(cell) if isinstance(cell, str) else cell, np.float32)
        except (TypeError, ValueError):
            return np.array(np.nan)

    cells = table.frame[column]
    rows = list(map(as_row, cells))
    missing = cells.isna().to_numpy() | [isinstance(c, str) and c.lower() in MISSING for c in cells]
    shape = rows[missing.argmin()].shape
    wrong = ~missing & [r.ndim != 1 or r.shape != shape or not np.isfinite(r).all() for r in rows]
    if any(wrong):
        raise table.fault(
            wrong,
            f"{table.name(column)} must hold lists of numbers, of one length; correct it, or name "
            "the column in --ignore_columns or --categorical_columns",
        )
    rows = [row if row.ndim else np.full(shape, np.nan, np.float32) for row in rows]
    return Block(np.stack(rows), [f"{table.name(column)}[{at}]" for at in range(len(rows[0]))])


def degree_block(degrees: np.ndarray) -> Block:
    """log(1 + degree), and the degree's power of two, one-hot."""
    powers = np.minimum(np.frexp(degrees)[1], 15)
    values = np.column_stack([np.log1p(degrees), powers[:, None] == np.arange(16)])
    return Block(
        values.astype(np.float32), [DEGREE_FEATURE, *(f"degree bit {n}" for n in range(16))]
    )


def joined(blocks: Sequence[Block], source: str) -> Block:
    if not blocks:
        raise InputError(
            f"{source} has no column to use as a feature; give features, or ask for degree_features"
        )
    check_size(source, features=sum(block.values.shape[1] for block in blocks))
    names = None
    if any(block.names for block in blocks):
        names = [name for b in blocks for name in b.names or [""] * b.values.shape[1]]
    parts: list[Any] = [block.values for block in blocks]
    inferred = tuple(what for block in blocks for what in block.inferred)
    if any(map(scipy.sparse.issparse, parts)):
        parts = list(map(scipy.sparse.csr_array, parts))
        return Block(scipy.sparse.hstack(parts, "csr"), names, inferred)
    return Block(np.hstack(parts), names, inferred)
