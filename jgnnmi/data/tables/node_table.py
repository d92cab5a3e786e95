"""Which columns of a node table are its ids and labels, and what they hold."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.limits import MAX_CLASSES, check_size
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.formats import NODE
from jgnnmi.data.tables.table import (
    MISSING,
    Table,
    counts_up,
    looks_numeric,
    loosely,
    plain,
    whole_spelled,
)
from jgnnmi.errors import InputError

ID_NAMES = frozenset({"id", "node", "nodeid", "vertex", "vertexid", "nodeidx", "nodeindex"})
ID_LIKE = re.compile(r"(?i:(.*[\s_.-])?(id|uuid|index|idx)|unnamed: \d+)|.*[a-z]I[dD]")

_LABEL_NAMES = frozenset({"label", "labels", "classlabel"})
_ANY_LABEL_NAME = _LABEL_NAMES | {"class", "y", "target", "category", "subject"}
_MAY_MEAN_NONE = MISSING | {"-1", "unknown", "unk", "unlabeled", "unlabelled", "missing"}
_ROW_NUMBER = re.compile(r"(?i)(.*[\s_.-])?(index|idx)|unnamed: \d+|")
_TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum(me)?|gesamt|average|mean)\W*")
_FEW_CLASSES = 3
SAMPLED_COLUMNS = 50


def read_node_table(
    given: Any, what: str, asked: Collection[str], notes: LoadingNotes, encoding: str | None
) -> Table:
    """A table with a row a node, and its header found. `asked` are names of its columns."""
    own = {plain(name) for name in asked if not name.isdecimal()}
    roles = ID_NAMES | own, _ANY_LABEL_NAME | own

    def is_header(cells: list[str]) -> bool:
        names = set(map(plain, cells))
        if len(names & (roles[0] | roles[1])) > 1:
            return True
        numbers = [cell for cell in cells if looks_numeric(cell)]
        # Feature columns may be named by their numbers.
        counted = len(numbers) > 1 and counts_up(numbers)
        counted |= plain(cells[0]) == "id" and all(map(str.isdecimal, numbers))
        return bool(names & roles[0]) and (counted or not numbers)

    table = Table.read(given, what, is_header, notes, encoding)
    if table.may_have_header and _starts_with_names(table):
        table = table.with_guessed_header(notes)
    if not len(table.frame):
        raise InputError(f"{table.source} has no row for any node")
    check_size(table.source, nodes=len(table.frame))
    return table


def _starts_with_names(table: Table) -> bool:
    first, rest = table.first_row, table.below_header()
    if not len(rest.frame):
        return False
    if not first[0] or (len(first) > 2 and counts_up(first)):  # as pandas writes them
        return True
    numeric = [column for column in table.columns[:SAMPLED_COLUMNS] if rest.is_numeric(column)]
    if numeric:
        return all(first[column] and not looks_numeric(first[column]) for column in numeric)
    return not any((rest.frame[c] == first[c]).any() for c in table.columns[1:SAMPLED_COLUMNS])


def id_column(table: Table, asked: str | None) -> int:
    if asked is not None:
        return table.column(asked, "id_column")
    if table.names is None or table.names[:1] == [NODE]:
        return 0
    index = [at for at, name in enumerate(table.names) if _ROW_NUMBER.fullmatch(name)]
    alike = [at for at, n in enumerate(table.names) if ID_LIKE.fullmatch(n) and at not in index]
    named = table.named(ID_NAMES)
    found = named or alike or table.named(["name"]) or index[:1]
    if len(found) == 1 and not named and (ids := table.distinct(found[0])[1]).is_unique:
        # Edges that name the values of another column would join the wrong nodes.
        found += [
            column
            for column in table.columns[:SAMPLED_COLUMNS]
            if column not in index + table.named(_ANY_LABEL_NAME)
            if table.is_key(column, ids) and not table.distinct(column)[1].equals(ids)
        ]
    if len(found) != 1:
        raise table.unclear("it is not clear which column holds the node ids, so give id_column")
    return found[0]


def label_column(table: Table, ids: int, asked: str | None, notes: LoadingNotes) -> int:
    problem = (
        "it is not clear which column holds the labels, if any, so give unlabelled or label_column"
    )
    named = table.named(_ANY_LABEL_NAME)
    others = [c for c in table.columns if c != ids and (table.names is None or table.names[c])]
    if asked is not None:
        found = [table.column(asked, "label_column")]
    elif table.names is None:
        found = _label_like(table, others)
    else:
        found = table.named(_LABEL_NAMES) or named or others
    if len(found) != 1 or found == [ids]:
        raise table.unclear(problem)
    if asked is None:
        codes, texts = table.distinct(found[0])
        classes, labelled = np.sum(texts != ""), np.sum((texts != "")[codes])
        # Gephi's Label is a caption, and y may be a coordinate.
        if classes > max(_FEW_CLASSES, labelled / 2):
            raise table.unclear(f"{table.name(found[0])} has {classes:,} values: {problem}")
        if rivals := [column for column in named if column not in found]:
            notes.warn(
                f"{table.source}: {table.listed(rivals)} may also be the label, and was not read "
                "as it; see label_column and ignore_columns"
            )
    return found[0]


def any_label_column(
    table: Table, ids: int, asked: str | None, features: Collection[str]
) -> int | None:
    """For a table that may have none. It is not one of a model's `features`."""
    if asked is not None:
        return table.column(asked, "label_column") if table.named([plain(asked)]) else None
    named = table.named(_LABEL_NAMES) or table.named(_ANY_LABEL_NAME)
    return next((c for c in named if c != ids and plain(table.name(c)) not in features), None)


def _label_like(table: Table, columns: list[int]) -> list[int]:
    """Without a header, the label stands before the features or after them."""
    if len(columns) < 2:
        return columns

    def values(column: int) -> set[str]:
        return set(table.distinct(column)[1].tolist())

    ends, between = [columns[0], columns[-1]], columns[1:-1][:SAMPLED_COLUMNS]
    if words := [column for column in ends if not table.is_numeric(column)]:
        return words
    whole = [c for c in ends if all(re.fullmatch(r"(-?\d+)?", value) for value in values(c))]
    if between and all(values(column) <= {"0", "1"} for column in between):
        return [column for column in whole if not values(column) <= {"0", "1"}]
    return whole


def read_ids(table: Table, column: int, notes: LoadingNotes) -> pd.Index:
    codes, texts = table.distinct(column)
    ids = texts[codes]
    if (empty := ids == "").any():
        raise table.fault(empty, f"the id, in {table.name(column)}, is empty")
    if (broken := ids.str.contains("\n")).any():
        raise table.fault(
            broken, f"the id {ids[broken][0][:40]!r} has a line break; close its quote"
        )
    if (repeated := ids.duplicated()).any():
        first = table.frame.index[np.argmax(ids == ids[repeated][0])]
        raise table.fault(repeated, f"the id {ids[repeated][0]!r} is already in row {first}")
    for at in np.flatnonzero(ids == table.name(column)):
        if list(map(str, table.frame.iloc[at])) == table.names:
            raise table.fault(at, "the header is repeated")
    if table.separator and (marked := ids.str.startswith("#")).any():
        notes.warn(
            f"{table.source}: {marked.sum()} ids begin with #, such as {ids[marked][0]!r}, and "
            "were read as nodes; a comment has a space after its #"
        )
    return ids


def check_totals(table: Table, ids: pd.Index, pairs: np.ndarray, notes: LoadingNotes) -> None:
    """A spreadsheet's row of totals would pass for a node without edges."""
    alone = np.ones(len(ids), bool)
    alone[pairs] = False
    if table.separator and alone[-1]:
        only_word = len(ids) > 2 and not looks_numeric(ids[-1]) and ids[:-1].str.isdecimal().all()
        if only_word or _TOTAL.fullmatch(ids[-1]):
            raise table.fault(
                -1,
                f"{ids[-1]!r} has no edge, and looks like a row of totals or a footnote; delete "
                "it or, if it is a node, move it up",
            )
    if total := next(filter(_TOTAL.fullmatch, ids[alone].tolist()), None):
        notes.warn(f"{table.source}: {total!r} may be a row of totals, and was read as a node")


def note_spellings(place: str, names: list[str], notes: LoadingNotes) -> None:
    alike = pd.Index([loosely(name.rstrip(".")) for name in names], dtype=object).duplicated(
        keep=False
    )
    if alike.any():
        shown = ", ".join(pd.Index(names)[alike][:6])
        notes.warn(f"{place} has values that differ only in spelling, and stay apart: {shown}")


def values_of(
    table: Table,
    column: int,
    declared: Sequence[str] | None,
    notes: LoadingNotes,
    empty: Collection[str] = (),
    as_typed: bool = False,
) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the column's values, or -1 if it has none of them; and the values.

    Labels give `empty`, the values that mean none.
    """
    codes, texts = table.distinct(column)
    if not as_typed:
        texts = pd.Index(texts, dtype=str).str.normalize("NFC")
    if empty:
        nothing = set(map(loosely, empty))
        texts = texts.where([loosely(text) not in nothing for text in texts], "")
    values = in_natural_order([text for text in declared or set(texts.tolist()) if text])
    places = pd.Index(values, dtype=str).get_indexer(texts)
    if (unknown := (places < 0) & (texts != "")).any():
        place, example = f"{table.source}: {table.name(column)}", texts[unknown][0][:40]
        if (places < 0).all():
            raise InputError(f"{place} has none of the schema's values; it has {example!r}")
        notes.warn(
            f"{place} has a value that the schema lacks, such as {example!r}, in "
            f"{unknown[codes].sum():,} rows; it is read as an empty cell"
        )
    return places[codes], values


def read_labels(
    table: Table,
    column: int,
    declared: Sequence[str] | None,
    empty: Collection[str],
    notes: LoadingNotes,
) -> tuple[np.ndarray, list[str]]:
    """Each node's class, and the classes' names in their order. An empty cell is no label."""
    codes, texts = table.distinct(column)
    classes, names = values_of(table, column, declared, notes, empty)
    place = f"{table.source}: {table.name(column)}"
    if len(names) > MAX_CLASSES:
        raise InputError(f"{place} has {len(names):,} classes, over the limit of {MAX_CLASSES:,}")
    if (broken := texts.str.contains("\n")[codes]).any():
        raise table.fault(broken, "the label has a line break; close its quote")
    if doubtful := [name for name in names if name.lower() in _MAY_MEAN_NONE]:
        notes.warn(
            f"{place} has the class {doubtful[0]!r}; if that means no label, give "
            f"--no_label={doubtful[0]}"
        )
    if sum(bool(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", name)) for name in names) >= _FEW_CLASSES:
        notes.warn(f"{place} looks continuous, and each of its {len(names):,} values is a class")
    note_spellings(place, names, notes)
    return classes, names


def in_natural_order(texts: list[str]) -> list[str]:
    if all(re.fullmatch(r"-?\d{1,18}([.,]\d+)?", text) for text in texts):
        return sorted(texts, key=lambda text: (float(text.replace(",", ".")), text))
    return sorted(texts, key=lambda text: (text.casefold(), text))


def rows_named(texts: pd.Index, ids: pd.Index) -> np.ndarray:
    """Each text's place among the ids, or -1, however a whole number or an accent is spelled."""

    def spelled(names: pd.Index) -> pd.Index:
        return pd.Index(map(whole_spelled, names), dtype=str).str.normalize("NFC")

    rows = ids.get_indexer(texts)
    if (rows < 0).any() and (known := spelled(ids)).is_unique:
        rows[rows < 0] = known.get_indexer(spelled(texts[rows < 0]))
    return rows


def rows_of_ids(table: Table, column: int, ids: pd.Index, nodes: str) -> np.ndarray:
    """The node that each row names in `column`. `nodes` is where the ids come from."""
    codes, texts = table.distinct(column)
    rows = rows_named(texts, ids).astype(np.int32)[codes]
    if (unknown := rows < 0).any():
        name = texts[codes[np.argmax(unknown)]]
        wanted = loosely(name)
        near = next((other for other in ids.tolist() if loosely(other) == wanted), None)
        hint = (
            f"; it has {near!r}, and ids are compared as text"
            if near
            else f"; its first is {ids[0][:40]!r}"
        )
        raise table.fault(unknown, f"{nodes} has no node {name!r}{hint}")
    return rows
