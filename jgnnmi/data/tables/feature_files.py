"""Features that come apart from the node table: a matrix, JSON lists of indices, or a table."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from pandas.api.types import is_list_like

from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import checked_features
from jgnnmi.data.limits import MAX_FEATURES, check_size
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.published.archives import read_matrix
from jgnnmi.data.tables.feature_columns import Block
from jgnnmi.data.tables.formats import kind_of, read_matrix_market
from jgnnmi.data.tables.node_table import ID_LIKE, ID_NAMES, SAMPLED_COLUMNS, read_ids, rows_of_ids
from jgnnmi.data.tables.table import Table, plain, whole_spelled
from jgnnmi.data.text import read_text
from jgnnmi.errors import InputError

FEATURE_ORDERS = ("table", "id")


def rows_in_order(source: str, rows: int, ids: pd.Index, order: str | None) -> np.ndarray:
    """For each node, its row in a matrix or a table that has no ids."""
    if rows != len(ids):
        raise InputError(f"{source} has {rows:,} rows without ids, for {len(ids):,} nodes")
    by_place, numbers = np.arange(rows), _consecutive(ids)
    if order == "table" or (order is None and numbers is None):
        return by_place
    if numbers is None:
        raise InputError("feature_order id needs the node ids to be whole numbers without gaps")
    by_id = numbers - numbers.min()
    if order is None and (by_id != by_place).any():
        raise InputError(
            f"the node table lists the ids {numbers.min()} to {numbers.max()} out of order, so the "
            f"rows of {source} may follow its rows or the ids; give feature_order, as table or id"
        )
    return by_id


def _consecutive(ids: pd.Index) -> np.ndarray | None:
    """The ids as numbers, if they are a run of whole numbers in any order."""
    texts = pd.Index(map(whole_spelled, ids.tolist()), dtype=str)
    if not texts.str.fullmatch(r"[0-9]{1,18}").all():
        return None
    numbers = texts.astype(np.int64).to_numpy()
    return numbers if (np.diff(np.sort(numbers)) == 1).all() else None


def matrix_features(given: Any, source: str, ids: pd.Index, order: str | None) -> Block:
    if isinstance(given, Path):
        read = {".npz": read_matrix, ".mtx": read_matrix_market}.get(kind_of(given))
        given = read(given) if read else as_numbers(given, source)
    try:
        if scipy.sparse.issparse(given) and given.shape[0] != len(ids):  # before it is converted
            check_size("it", nodes=given.shape[0])
            raise InputError(f"it has {given.shape[0]:,} rows without ids, for {len(ids):,} nodes")
        values = checked_features(given)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    return Block(values[rows_in_order(source, values.shape[0], ids, order)])


def index_features(
    given: Any, source: str, ids: pd.Index, width: int | None, notes: LoadingNotes
) -> Block:
    """Makes 0/1 features from a mapping, or its JSON file, of ids to the indices that are 1."""
    pairs = list(given.items()) if isinstance(given, Mapping) else _read_pairs(given)
    rows = ids.get_indexer(pd.Index([str(name) for name, _ in pairs], dtype=str))
    limit = width or MAX_FEATURES
    for (name, indices), row, again in zip(pairs, rows, pd.Index(rows).duplicated(), strict=True):
        if row < 0 or again:
            raise InputError(f"{source}: {name!r} is {'no node' if row < 0 else 'listed twice'}")
        for index in indices if isinstance(indices, list | tuple | np.ndarray) else [str(indices)]:
            whole = isinstance(index, int | np.integer) and not isinstance(index, bool)
            if not whole or not 0 <= int(index) < limit:
                raise InputError(
                    f"{source}: node {name!r} has {repr(index)[:40]}; give a list of feature "
                    f"indices, each a whole number below the limit of {limit:,}"
                )
    columns = np.array([index for _, indices in pairs for index in indices], int)
    lengths = [len(indices) for _, indices in pairs]
    if not len(columns):
        raise InputError(f"{source} lists no feature")
    if len(set(lengths)) == 1 and lengths[0] > columns.max() + 1:
        raise InputError(f"{source} seems to hold feature values; give each node's feature indices")
    entries = np.ones(len(columns), bool), (np.repeat(rows, lengths), columns)
    matrix = scipy.sparse.csr_array(entries, shape=(len(ids), width or columns.max() + 1))
    if missing := len(ids) - len(pairs):
        notes.warn(f"{source} leaves out {missing:,} nodes, whose features are all 0")
    if repeats := len(columns) - matrix.nnz:
        notes.tell(f"{source}: {repeats:,} repeated indices count once")
    return Block(matrix.astype(np.float32), None, () if width else ("indexed_features",))


def _read_pairs(path: Path) -> list[tuple[str, Any]]:
    text = read_text(path)
    try:
        pairs = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise InputError(f"cannot read {path} as JSON: {error}") from error
    if not isinstance(pairs, tuple):
        raise InputError(f"{path} must hold one JSON object, from node ids to lists of indices")
    return list(pairs)


def matched_rows(
    table: Table, ids: pd.Index, id_name: str, order: str | None, notes: LoadingNotes
) -> tuple[np.ndarray, list[int]]:
    """For each node its row in a table of features, and the column of ids if there is one."""
    found = table.named([plain(id_name)]) or table.named(ID_NAMES) or _id_columns(table, ids)
    if len(found) > 1:
        raise table.unclear(f"{table.listed(found)} may each hold the ids, so name one id")
    if not found:
        notes.tell(f"{table.source} has no ids, so its rows were taken in order")
        return rows_in_order(table.source, len(table.frame), ids, order), []
    [column] = found
    notes.tell(f"{table.source}: ids from {table.name(column)}")
    read_ids(table, column)
    own = ids[rows_of_ids(table, column, ids, "the node table")]
    if own.has_duplicates:
        raise table.fault(own.duplicated(), "this id is listed twice")
    if len(missing := ids.difference(own)):
        raise InputError(f"{table.source} has no row for node {missing[0]!r}")
    return own.get_indexer(ids), found


def _id_columns(table: Table, ids: pd.Index) -> list[int]:
    """Returns the columns that may hold ids, judged by their values.

    A partial match counts, since taking the rows in order would give nodes each other's features.
    """
    columns = list(dict.fromkeys([*table.columns[:SAMPLED_COLUMNS], table.columns[-1]]))
    # pandas numbers its rows from 0 and R from 1, whichever nodes those are.
    if table.names and not table.names[0] and (table.counts_rows(0) or table.counts_rows(0, 1)):
        columns = columns[1:]
    if not columns:
        return []
    keys = [column for column in columns if table.is_key(column, ids)]
    whole = [column for column in keys if table.distinct(column)[1].isin(ids).all()]
    first = columns[0]
    for column in whole:
        if (
            column != first
            and table.is_numeric(column)
            and not ID_LIKE.fullmatch(table.name(column))
        ):
            raise table.unclear(f"{table.name(column)} may be the ids or a rank; name the ids id")
    if whole or first in keys:
        return whole or [first]
    if is_list_like(table.frame[first].iloc[0]):
        return []
    texts = table.distinct(first)[1]
    near = 2 * texts.isin(ids).sum() > max(len(ids), 4)
    alike = ID_LIKE.fullmatch(table.name(first)) or not table.is_numeric(first)
    return [first] if near or (alike and len(texts) == len(table.frame)) else []
