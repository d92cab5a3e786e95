"""A user's table of edges, between the ids of their nodes."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgnnmi.data.graph import is_path
from jgnnmi.data.limits import check_size
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.feature_files import rows_in_order
from jgnnmi.data.tables.formats import kind_of, read_matrix_market
from jgnnmi.data.tables.node_table import rows_of_ids
from jgnnmi.data.tables.table import Table, counts_up, looks_numeric, plain
from jgnnmi.errors import InputError

_ENDS = [
    (before + first + after, before + second + after)
    for first, second in [
        *[("source", "target"), ("src", "dst"), ("from", "to"), ("u", "v"), ("start", "end")],
        *[("source", "destination"), ("src", "dest"), ("sender", "receiver")],
    ]
    for before, after in itertools.product(["", "node"], ["", "id", "node", "nodeid"])
] + [(f"{stem}1", f"{stem}2") for stem in ("id", "node", "nodeid", "user")]
_MOST_UNNAMED_COLUMNS = 4


def read_edges(
    given: Any, ids: pd.Index, nodes: str, notes: LoadingNotes, config: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    """Pairs of rows, and any weights. `nodes` is where the ids come from."""
    if is_path(given) and kind_of(path := Path(given).expanduser()) == ".mtx":
        return _matrix_edges(path, ids, config.feature_order)

    def is_header(cells: list[str]) -> bool:
        names = {plain(cell) for cell in cells if cell not in ids}
        return any(names.issuperset(ends) for ends in _ENDS)

    table = Table.read(given, "edges", is_header, notes, config.encoding)
    if table.may_have_header and _starts_with_names(table.first_row, ids):
        table = table.with_guessed_header(notes)
    check_size(table.source, edges=len(table.frame))
    if not len(table.frame):
        notes.warn(f"{table.source} has no edge")
        return np.empty((0, 2), np.int32), None
    table.note_numbered_row(notes)
    _check_no_counts(table, len(ids))
    ends = _end_columns(table, ids)
    others = [c for c in table.columns if c not in ends and (not table.names or table.names[c])]
    if others:
        notes.warn(
            f"{table.source}: weights and other data of edges are ignored "
            f"({table.listed(others)}) by the built-in methods; every row is an edge"
        )
    pairs = np.column_stack([rows_of_ids(table, column, ids, nodes) for column in ends])
    return pairs, _weights(table, others, notes)


def _weights(table: Table, others: list[int], notes: LoadingNotes) -> np.ndarray | None:
    """A faulty column refuses no table, since the built-in methods do without it."""
    found = table.named(["weight", "weights"]) if table.names else others * (others == [2])
    if not found or not (table.names or table.is_numeric(found[0])):
        return None
    try:
        if np.isnan(weights := table.numbers(found[:1])[:, 0]).any():
            raise table.fault(np.isnan(weights), "the weight is missing")
    except InputError as error:
        notes.warn(f"your own functions get no weights either: {str(error).partition(';')[0]}")
        return None
    return weights


def _matrix_edges(path: Path, ids: pd.Index, order: str | None) -> tuple[np.ndarray, Any]:
    """Its rows count from 1. They are the ids if those do too, and else places among the nodes."""
    matrix = read_matrix_market(path)
    if matrix.shape != (len(ids), len(ids)) or matrix.dtype.kind == "c":
        raise InputError(
            f"{path} must be a real matrix of {len(ids):,} rows and columns, not {matrix.shape}"
        )
    nodes = ids.get_indexer(pd.Index(np.arange(1, len(ids) + 1).astype(str), dtype=str))
    if order or (nodes < 0).any():
        nodes = np.argsort(rows_in_order(str(path), len(ids), ids, order))
    entries = scipy.sparse.coo_array(matrix)
    entries.eliminate_zeros()
    weights = None if (entries.data == 1).all() else entries.data
    return nodes[np.stack(entries.coords, axis=1)], weights


def _check_no_counts(table: Table, nodes: int) -> None:
    """Matrix Market and many scripts begin an edge list with its numbers of nodes and edges."""
    counts = [str(nodes)] * (len(table.columns) - 1) + [str(len(table.frame) - 1)]
    if table.names is None and table.first_row == counts:
        raise InputError(
            f"{table.source} begins with {' '.join(counts)}, the numbers of nodes and edges; "
            "remove that row or, if it is an edge, put the header source,target above it"
        )


def _starts_with_names(first: list[str], ids: pd.Index) -> bool:
    if len(first) > 2 and not first[0]:  # above pandas' index
        return True
    if counts_up(first):
        return not any(cell in ids for cell in first)
    # An edge with its ids in another letter case is an error, not a header.
    ends = [cell.lower() for cell in first[:2]]
    return not any(map(looks_numeric, ends)) and not ids.str.lower().isin(ends).any()


def _may_be_an_index(table: Table, ids: pd.Index) -> bool:
    first, third = table.frame[0].astype(str), table.distinct(2)[1]
    rising = len(first) > 1 and first.str.fullmatch(r"\d{1,18}").all()
    rising = rising and (np.diff(first.astype(int)) > 0).all()
    return bool(rising and third.isin(ids).all() and third.tolist() != ["1"])


def _end_columns(table: Table, ids: pd.Index) -> list[int]:
    if table.names is None:
        found = [0, 1] if 2 <= len(table.columns) <= _MOST_UNNAMED_COLUMNS else []
        if len(found) == 2 < len(table.columns) and _may_be_an_index(table, ids):
            raise table.unclear(
                "its first column rises as pandas' index does, so the ends may be columns 1 and 2, "
                "or 2 and 3; head them source and target"
            )
    else:
        named = (table.named([a]) + table.named([b]) for a, b in _ENDS)
        found = next((pair for pair in named if len(pair) == 2), []) or [
            column for column in table.columns if table.names[column]
        ]
        if len(found) > 2:
            found = [
                column
                for column in found
                if plain(table.names[column]) not in ("weight", "id", "index")
                and table.distinct(column)[1].isin(ids).mean() > 0.5
            ]
    if len(found) != 2:
        raise table.unclear("give an edge a row, with its ends in columns named source and target")
    return found
