"""A user's table of edges, between the ids of their nodes."""

import itertools
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from jgnnmi.data.graph import is_path
from jgnnmi.data.limits import check_size
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.config import TableConfig
from jgnnmi.data.tables.feature_files import rows_in_order
from jgnnmi.data.tables.formats import kind_of, read_matrix_market
from jgnnmi.data.tables.node_table import rows_of_ids
from jgnnmi.data.tables.table import Table, counts_up, looks_numeric, plain, rejoined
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
_WEIGHT_NAMES = ("weight", "weights", "edgeweight")
# Under these names too, a 0 may say that there is no edge.
_STRENGTH_NAMES = ("w", "count", "value", "strength", "score", "similarity", "freq", "frequency")
_PRESENCE_NAMES = ("label", "y", "edge", "link", "linked", "connected", "exists", "isedge")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*")
_ID_WORDS = {"id", "idx", "index", "node", "vertex", "name", "col", "column", "var"}
# These tell the two ends apart, and do not say what kind of node either is.
_ROLE_WORDS = {
    *("source", "target", "src", "dst", "dest", "destination", "tgt", "trg", "origin", "from"),
    *("to", "start", "end", "head", "tail", "left", "right", "first", "second", "row", "other"),
    *("parent", "child", "sender", "receiver", "recipient", "citing", "cited", "follower"),
    *("followee", "followed", "following", "friend", "neighbor", "neighbour", "caller", "callee"),
    *("payer", "payee", "ego", "alter"),
}


def read_edges(
    given: Any,
    ids: pd.Index,
    nodes: str,
    notes: LoadingNotes,
    config: TableConfig,
    sheet: str | None,
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the edges as pairs of positions in `ids`, and any weights.

    `nodes` names the node table in errors.
    """
    if is_path(given) and kind_of(path := Path(given).expanduser()) == ".mtx":
        pairs, weights = _matrix_edges(path, ids, config.feature_order)
        return pairs, None if config.edge_weights == "ignore" else weights
    asked = config.edge_columns or ()
    own = [] if not asked or asked[0].isdecimal() else [tuple(map(plain, asked))]

    def is_header(cells: list[str]) -> bool:
        names = {plain(cell) for cell in cells if cell not in ids}
        return any(names.issuperset(ends) for ends in _ENDS + own)

    table = Table.read(given, "edges", is_header, notes, config.encoding, sheet)
    if table.may_have_header and config.edge_header:
        table = table.below_header()
    elif table.may_have_header and config.edge_header is None:
        if _starts_with_names(table.first_row, ids):
            table = table.with_guessed_header(notes)
        else:
            _check_first_row(table, len(ids), config.directed, notes)
    table.check_titles(lambda cells: sum(cell in ids for cell in cells) >= 2)
    check_size(table.source, edges=len(table.frame))
    if not len(table.frame):
        notes.warn(f"{table.source} has no edge")
        return np.empty((0, 2), np.int32), None
    ends = _asked_ends(table, asked) if asked else _end_columns(table, ids)
    others = [c for c in table.columns if c not in ends and (not table.names or table.names[c])]
    if others:
        notes.warn(
            f"{table.source}: weights and other data of edges are ignored "
            f"({table.listed(others)}) by the built-in methods"
        )
    pairs = np.column_stack([rows_of_ids(table, column, ids, nodes) for column in ends])
    if config.edge_weights == "ignore":
        return pairs, None
    weights = _weights(table, others)
    if config.edge_weights == "keep_zeros":
        return pairs, weights
    column, zeros = _zero_rows(table, others)
    if zeros.any() and config.edge_weights is None:
        raise table.fault(
            zeros,
            f"{table.name(column)} is 0, in {zeros.sum():,} rows, which may be edges or say that "
            "there is none; give --edge_weights=drop_zeros, or --edge_weights=keep_zeros",
        )
    if zeros.any():
        notes.tell(f"{table.source}: dropped {zeros.sum():,} rows whose {table.name(column)} is 0")
    return pairs[~zeros], None if weights is None else weights[~zeros]


def _weight_column(table: Table, others: list[int]) -> list[int]:
    """Returns the column of weights in a list, which is empty if there is none."""
    if table.names:
        return [column for column in table.named(_WEIGHT_NAMES) if column in others][:1]
    return others if others == [2] and table.is_numeric(2) else []


def _weights(table: Table, others: list[int]) -> np.ndarray | None:
    if not (found := _weight_column(table, others)):
        return None
    try:
        if np.isnan(weights := table.numbers(found)[:, 0]).any():
            raise table.fault(np.isnan(weights), "the weight is missing")
    except InputError as error:
        cause = str(error).partition(";")[0]
        raise InputError(f"{cause}; correct it, or give --edge_weights=ignore") from error
    return weights


def _zero_rows(table: Table, others: list[int]) -> tuple[int, np.ndarray]:
    """The column that says how strong each edge is, and the rows where it says 0."""
    named = [c for c in table.named(_STRENGTH_NAMES + _PRESENCE_NAMES) if c in others]
    for column in _weight_column(table, others) or named:
        codes, texts = table.distinct(column)
        zeros = np.asarray(texts.str.fullmatch(r"(?i)[-+]?(0+[.,]?|[.,]0)0*(e[-+]?\d+)?|false"))
        # With more than two values, a label is the kind of an edge.
        is_kind = plain(table.name(column)) in _PRESENCE_NAMES and len(texts) > 2
        if zeros.any() and not is_kind:
            return column, zeros[codes]
    return 0, np.zeros(len(table.frame), bool)


def _matrix_edges(path: Path, ids: pd.Index, order: str | None) -> tuple[np.ndarray, Any]:
    """Reads an adjacency matrix, whose rows are matched to the nodes as a feature matrix's are."""
    matrix = read_matrix_market(path)
    if matrix.shape != (len(ids), len(ids)) or matrix.dtype.kind == "c":
        raise InputError(
            f"{path} must be a real matrix of {len(ids):,} rows and columns, not {matrix.shape}"
        )
    nodes = np.argsort(rows_in_order(str(path), len(ids), ids, order))
    entries = scipy.sparse.coo_array(matrix)
    entries.eliminate_zeros()
    weights = None if (entries.data == 1).all() else entries.data
    return nodes[np.stack(entries.coords, axis=1)], weights


def _check_first_row(table: Table, nodes: int, directed: bool, notes: LoadingNotes) -> None:
    """Refuses a first row of numbers that may be the graph's size, or pandas' header 0,1."""
    first, rest = table.first_row, table.frame.iloc[1:, :2]
    remedy = "give --edge_header=true to skip it, or --edge_header=false if it is an edge"
    # Matrix Market and many scripts begin an edge list so.
    if first == [str(nodes)] * (len(first) - 1) + [str(len(rest))]:
        raise InputError(
            f"{table.source} begins with {' '.join(first)}, the numbers of nodes and edges; "
            + remedy
        )
    if len(first) < 2 or not len(rest) or not counts_up(first):
        return
    same_edge = [["0", "1"]] if directed else [["0", "1"], ["1", "0"]]
    if len(first) == 2 and any((rest == ends).all(axis=1).any() for ends in same_edge):
        return  # the graph has that edge either way
    if table.separator == ",":
        raise InputError(
            f"{table.source} begins with {','.join(first)}, as pandas heads columns; {remedy}"
        )
    notes.tell(f"{table.source}: the first row, {' '.join(first)}, was read as an edge")


def _starts_with_names(first: list[str], ids: pd.Index) -> bool:
    if len(first) > 2 and not first[0]:  # above pandas' index
        return True
    if counts_up(first):
        return not any(cell in ids for cell in first)
    # An edge with its ids in another letter case is an error, not a header.
    ends = [cell.lower() for cell in first[:2]]
    return not any(map(looks_numeric, ends)) and not ids.str.lower().isin(ends).any()


def _may_be_an_index(table: Table, ids: pd.Index) -> bool:
    """Whether the first column may be pandas' index, with the edges' ends in the next two."""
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
                "or 2 and 3; give --edge_columns, or head them source and target"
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
        raise table.unclear(
            "give an edge a row, and name its ends in --edge_columns or head them source and target"
        )
    names = list(map(table.name, found))
    # Each kind may count its ids from 1. Ids that are words, such as u1 and m1, do not collide.
    if table.names and not _of_one_kind(*names) and all(map(table.is_numeric, found)):
        raise InputError(
            f"{table.source}: {' and '.join(names)} may be two kinds of node, whose numbers "
            "overlap. Give every node a row and an id of its own, such as u1 for user 1 and m1 for "
            f"film 1; or, if they have those, give --edge_columns={shlex.quote(','.join(names))}"
        )
    return found


def _asked_ends(table: Table, asked: Sequence[str]) -> list[int]:
    found = [table.column(name, "edge_columns") for name in rejoined(asked, table.called)]
    if len(set(found)) != 2 or len(found) != 2:
        raise table.unclear("edge_columns must name two columns, the source and the target")
    return found


def _of_one_kind(first: str, second: str) -> bool:
    """Whether two headings name one kind of node: user_id and friend_id, but not user and movie."""
    # Neo4j names the kinds in brackets, as in :START_ID(User).
    if (plain(first), plain(second)) in _ENDS:
        return len({"".join(re.findall(r"\(.*\)", name)) for name in (first, second)} - {""}) < 2
    ends = [
        {word.casefold() for word in _WORD.findall(name) if len(word) > 1 or not word.isascii()}
        - _ID_WORDS
        for name in (first, second)
    ]
    is_only_a_role = any(words and words <= _ROLE_WORDS for words in ends)
    return is_only_a_role or ends[0] - _ROLE_WORDS == ends[1] - _ROLE_WORDS
