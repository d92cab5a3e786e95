"""A user's table of edges, between the ids of their nodes."""

import itertools
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.limits import check_size
from jgnnmi.data.node_table import rows_of_ids
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.table import Table, counts_up, looks_numeric, plain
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


def read_edges(given: Any, ids: pd.Index, nodes: str, notes: LoadingNotes) -> np.ndarray:
    """Pairs of rows. `nodes` is where the ids come from."""

    def is_header(cells: list[str]) -> bool:
        names = {plain(cell) for cell in cells if cell not in ids}
        return any(names.issuperset(ends) for ends in _ENDS)

    table = Table.read(given, "edges", is_header, notes)
    if table.may_have_header and _starts_with_names(table.first_row, ids):
        table = table.with_guessed_header(notes)
    check_size(table.source, edges=len(table.frame))
    if not len(table.frame):
        notes.warn(f"{table.source} has no edge")
        return np.empty((0, 2), np.int32)
    table.note_numbered_row(notes)
    _check_no_counts(table, len(ids))
    ends = _end_columns(table, ids)
    if others := [
        c for c in table.columns if c not in ends and (not table.names or table.names[c])
    ]:
        notes.warn(
            f"{table.source}: weights and other data of edges are ignored "
            f"({table.listed(others)}); every row is an edge"
        )
    return np.column_stack([rows_of_ids(table, column, ids, nodes) for column in ends])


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


def _end_columns(table: Table, ids: pd.Index) -> list[int]:
    if table.names is None:
        found = [0, 1] if 2 <= len(table.columns) <= _MOST_UNNAMED_COLUMNS else []
        # Row numbers before two columns of ids, or a source before a target and a weight?
        numbered = len(table.columns) > 2 and len(table.frame) > 2
        numbered = numbered and (table.counts_rows(0) or table.counts_rows(0, 1))
        if numbered and table.distinct(2)[1].isin(ids).all() and table.frame[2].nunique() > 1:
            found = []
    else:
        named = (sorted(table.named([a]) + table.named([b])) for a, b in _ENDS)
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
