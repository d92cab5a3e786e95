"""Which columns of a node table are its ids and labels, and what they hold."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.graph import UNLABELLED
from jgnnmi.data.limits import MAX_CLASSES, check_size
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.table import Table, looks_numeric, plain
from jgnnmi.errors import InputError

ID_NAMES = frozenset({"id", "node", "nodeid", "vertex", "vertexid"})
ID_LIKE = re.compile(r"(?i:(.*[\s_.-])?(id|uuid|index|idx)|unnamed: \d+)|.*[a-z]I[dD]")

_LABEL_NAMES = (
    ("label", "labels", "classlabel"),
    ("class", "y", "target"),
    ("category", "subject"),
)
_MAY_MEAN_NONE = ("-1", "na", "n/a", "#n/a", "nan", "null", "none", "?")
_SAMPLED_COLUMNS = 50


def read_node_table(given: Any, what: str, asked: Collection[str], notes: LoadingNotes) -> Table:
    """A table with a row a node, and its header found. `asked` are names of its columns."""
    own = {plain(name) for name in asked if not name.isdecimal()}
    roles = ID_NAMES | own, {name for tier in _LABEL_NAMES for name in tier} | own

    def is_header(cells: list[str]) -> bool:
        names = set(map(plain, cells))
        if len(names & (roles[0] | roles[1])) > 1:
            return True
        numbers = [cell for cell in cells if looks_numeric(cell)]
        # Feature columns may be named by their numbers.
        counted = len(numbers) > 1 and numbers == [str(at) for at in range(len(numbers))]
        return bool(names & roles[0]) and (counted or not numbers)

    table = Table.read(given, what, is_header)
    if table.may_have_header and _starts_with_names(table):
        notes.tell(f"{table.source}: row {table.frame.index[0]} was read as the header")
        table = table.below_header()
    if not len(table.frame):
        raise InputError(f"{table.source} has no row for any node")
    check_size(table.source, nodes=len(table.frame))
    return table


def _starts_with_names(table: Table) -> bool:
    first, rest = table.first_row, table.below_header()
    if not len(rest.frame):
        return False
    if not first[0]:  # above pandas' index
        return True
    numeric = [column for column in table.columns[:_SAMPLED_COLUMNS] if rest.is_numeric(column)]
    if numeric:
        return all(first[column] and not looks_numeric(first[column]) for column in numeric)
    return not any((rest.frame[c] == first[c]).any() for c in table.columns[1:_SAMPLED_COLUMNS])


def id_column(table: Table, asked: str | None) -> int:
    if asked is not None:
        return table.column(asked, "id_column")
    if table.names is None:
        return 0
    alike = [at for at, name in enumerate(table.names) if ID_LIKE.fullmatch(name)]
    index = [0] * (not table.names[0])
    found = table.named(ID_NAMES) or alike or table.named(["name"]) or index
    if len(found) != 1:
        raise table.unclear("it is not clear which column holds the node ids, so give id_column")
    return found[0]


def label_column(table: Table, ids: int, asked: str | None) -> int:
    if asked is not None:
        found = [table.column(asked, "label_column")]
    else:
        others = [c for c in table.columns if c != ids and (table.names is None or table.names[c])]
        tiers = (table.named(names) for names in _LABEL_NAMES)
        found = next(filter(None, tiers), others if table.names else _label_like(table, others))
    if len(found) != 1 or found == [ids]:
        raise table.unclear("it is not clear which column holds the labels, so give label_column")
    return found[0]


def _label_like(table: Table, columns: list[int]) -> list[int]:
    """Without a header, the label stands before the features or after them."""
    if len(columns) < 2:
        return columns

    def values(column: int) -> set[str]:
        return set(table.distinct(column)[1].tolist())

    ends, between = [columns[0], columns[-1]], columns[1:-1][:_SAMPLED_COLUMNS]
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
    if table.separator and (marked := ids.str.startswith("#")).any():
        notes.warn(
            f"{table.source}: {marked.sum()} ids begin with #, such as {ids[marked][0]!r}, and "
            "were read as nodes; a comment has a space after its #"
        )
    return ids


def read_labels(table: Table, column: int, notes: LoadingNotes) -> tuple[np.ndarray, list[str]]:
    """Each node's class, and the classes' names in their order. An empty cell is no label."""
    codes, texts = table.distinct(column)
    names = in_natural_order([text for text in texts.tolist() if text])
    place = f"{table.source}: {table.name(column)}"
    if len(names) > MAX_CLASSES:
        raise InputError(f"{place} has {len(names):,} classes, over the limit of {MAX_CLASSES:,}")
    if (broken := texts.str.contains("\n")[codes]).any():
        raise table.fault(broken, "the label has a line break; close its quote")
    if doubtful := [name for name in names if name.lower() in _MAY_MEAN_NONE]:
        notes.warn(f"{place} has the class {doubtful[0]!r}; for no label, leave the cell empty")
    folded = pd.Index(names, dtype=str).str.casefold().str.replace(r"[.,]0+$", "", regex=True)
    if len(alike := pd.Index(names)[folded.duplicated(keep=False)]):
        notes.warn(f"{place} has classes that differ only in spelling: {', '.join(alike[:6])}")
    classes = pd.Index(names, dtype=str).get_indexer(texts)
    return np.where(texts == "", UNLABELLED, classes)[codes], names


def in_natural_order(texts: list[str]) -> list[str]:
    if all(re.fullmatch(r"-?\d{1,18}([.,]\d+)?", text) for text in texts):
        return sorted(texts, key=lambda text: (float(text.replace(",", ".")), text))
    return sorted(texts, key=lambda text: (text.casefold(), text))


def rows_of_ids(table: Table, column: int, ids: pd.Index, nodes: str) -> np.ndarray:
    """The node that each row names in `column`. `nodes` is where the ids come from."""
    codes, texts = table.distinct(column)
    rows = ids.get_indexer(texts).astype(np.int32)[codes]
    if (unknown := rows < 0).any():
        name = texts[codes[np.argmax(unknown)]]
        near = ids[
            ids.str.casefold().str.lstrip("0") == name.casefold().removesuffix(".0").lstrip("0")
        ]
        hint = f"; it has {near[0]!r}, and ids are compared as text" if name and len(near) else ""
        raise table.fault(unknown, f"{nodes} has no node {name!r}{hint}")
    return rows
