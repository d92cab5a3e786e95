"""Nodes as a user names them: by their ids, in a list or a file, or by a mask."""

import itertools
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.arrays import as_array, is_array_file
from jgnnmi.data.graph import Graph, is_path
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.alignment import ids_are_shuffled_rows, ranks_by_id
from jgnnmi.data.tables.node_table import rows_named
from jgnnmi.data.tables.split_columns import FALSE, PART_WORDS, TRAIN, TRUE, VALIDATION
from jgnnmi.data.tables.table import Table, plain
from jgnnmi.errors import InputError

ID_HEADER = re.compile(r"((node|member|train)s?[ _-]?)?(ids?|index|idx)?|\w+[ _-]id", re.IGNORECASE)

_MARKING = re.compile(r"(?i)(is|in)?[ _]?(member|train(ing|ed)?|split)?[ _]?(mask)?")
_FLAGS = TRUE + FALSE
_GROUPS = (*PART_WORDS, "in", "out", "member", "non-member", "nonmember", "seen", "unseen")


def member_mask(
    graph: Graph,
    members: Any,
    row_order: str | None = None,
    encoding: str | None = None,
    what: str = "members",
) -> np.ndarray:
    """Returns a mask of the nodes that `members` names.

    It may be a Boolean mask, node ids, or the path of a table or a .npy file of those.
    """
    if _is_table(members):
        listed, marks = _read_ids(graph, members, encoding)
        places, ids = _with_places(
            members, listed if marks is None else listed[marks.isin(TRUE + TRAIN)]
        )
    else:
        members = list(members) if isinstance(members, set | frozenset) else members
        given = as_array(members, what)
        given = given[:, 0] if given.shape[1:] == (1,) else given
        if given.ndim != 1 or (given.dtype == bool and len(given) != graph.num_nodes):
            raise InputError(
                f"{what} must be node ids, or a Boolean mask of {graph.num_nodes} nodes, "
                f"not of shape {given.shape}"
            )
        if given.dtype == bool and row_order == "id" and not has_index(graph, members):
            return given[ranks_by_id(graph)]
        if given.dtype == bool:
            return in_graph_order(graph, given, members, "members")
        places, ids = [f"{what}[{at}]" for at in range(len(given))], list(map(str, given))
    if len(ids) == graph.num_nodes > 2 and set(ids) <= {*_FLAGS}:
        raise InputError("the members look like a 0/1 mask; give the ids of the nodes marked 1")
    return np.isin(np.arange(graph.num_nodes), nodes_named(graph, places, ids))


def validation_mask(
    graph: Graph, members: Any, validation: Any, row_order: str | None, encoding: str | None
) -> np.ndarray | None:
    """Returns the validation nodes: those in `validation`, and any that `members` marks so."""
    beside, named = (_validation_part(graph, given, encoding) for given in (members, validation))
    if named is None and validation is not None:
        named = member_mask(graph, validation, row_order, encoding)
    masks = [mask for mask in (beside, named) if mask is not None]
    return np.any(masks, axis=0) if masks else None


def _validation_part(graph: Graph, given: Any, encoding: str | None) -> np.ndarray | None:
    """Returns the nodes that a table's split column marks as validation, or None if none."""
    if not _is_table(given):
        return None
    listed, marks = _read_ids(graph, given, encoding)
    if marks is None or not marks.isin(VALIDATION).any():
        return None
    rows = nodes_named(graph, *_with_places(given, listed[marks.isin(VALIDATION)]))
    return np.isin(np.arange(graph.num_nodes), rows)


def _is_table(given: Any) -> bool:
    return is_path(given) and not is_array_file(given)


def _with_places(path: Any, ids: pd.Series) -> tuple[list[str], list[str]]:
    return [f"{path}, line {number}" for number in ids.index], ids.tolist()


def in_graph_order(graph: Graph, rows: np.ndarray, source: Any, what: str) -> np.ndarray:
    """Returns a copy of `rows`, reordered by `source`'s pandas index if that holds node ids."""
    ordered, places = rows.copy(), [f"the index of {what}"] * len(rows)
    if has_index(graph, source):
        ordered[nodes_named(graph, places, map(str, source.index))] = rows
    return ordered


def has_index(graph: Graph, source: Any) -> bool:
    """Whether `source` has a pandas index of node ids.

    An index 0 to n - 1 is pandas' default. It counts only if it is named as ids and the graph has
    those ids in another order.
    """
    if not isinstance(source, pd.Series | pd.DataFrame):
        return False
    counts = source.index.equals(pd.RangeIndex(len(source)))
    return not counts or (names_ids(str(source.index.name)) and ids_are_shuffled_rows(graph))


def names_ids(header: str) -> bool:
    return bool(ID_HEADER.fullmatch(header)) and header.lower() not in ("", "index", "idx")


def own_ids(graph: Graph) -> set[str]:
    return set() if graph.ids is None else set(graph.ids.tolist())


def rows_of(graph: Graph, names: Iterable[str]) -> np.ndarray:
    """The row of each id, or -1."""
    if graph.ids is None:  # any spelling of a row's number will do
        numbers = np.asarray(pd.to_numeric(list(names), errors="coerce"), float)
        return np.where(np.isin(numbers, np.arange(graph.num_nodes)), numbers, -1).astype(int)
    return rows_named(pd.Index(list(names), dtype=str), pd.Index(graph.ids, dtype=str))


def nodes_named(graph: Graph, places: Iterable[str], ids: Iterable[str]) -> np.ndarray:
    """Returns each id's row, and refuses unknown or repeated ids.

    `places` locate them in errors.
    """
    rows = rows_of(graph, names := list(ids))
    for at in np.flatnonzero((rows < 0) | pd.Index(rows).duplicated())[:1]:
        place = next(itertools.islice(places, at, None))
        if rows[at] >= 0:
            raise InputError(f"{place}: node {names[at]} is listed twice")
        hint = f"; its nodes are 0 to {graph.num_nodes - 1}" if graph.ids is None else ""
        raise InputError(f"{place}: {graph.name} has no node {names[at]!r}{hint}")
    return rows


def _read_ids(graph: Graph, path: Any, encoding: str | None) -> tuple[pd.Series, pd.Series | None]:
    """Returns a file's ids, and any column such as `member` or `split`, indexed by line number."""
    own = own_ids(graph)
    rows = Table.read(path, "members", None, LoadingNotes(), encoding).rows(own)
    numbers = [cells[0] for _, cells in rows if len(cells) == 1 and cells[0].isdecimal()]
    if len(numbers) == len(rows) and numbers[:1] == ["0"] and numbers != sorted(numbers, key=int):
        raise InputError(
            f"{path} starts with 0, which may be a node or the header that pandas writes; "
            "begin the file with a header line: id"
        )
    header, width = list[str](), len(rows[-1][1]) if rows else 1
    for at, (_, cells) in enumerate(rows[:3]):
        names = [name for name in cells if name not in own]
        if any(ID_HEADER.fullmatch(name) or name == "x" for name in names):  # R's name for a vector
            above = [name for _, title in rows[:at] for name in title[:1]]
            if not any(name in own or name.isdecimal() for name in above):
                header, rows = cells + [""] * (width - len(cells)), rows[at + 1 :]
            break
    for number, cells in rows:
        if len(cells) > (len(header) or width) or (not header and len(cells) < width):
            raise InputError(f"{path}, line {number}: {len(cells)} cells; give one node id a line")
    frame = pd.DataFrame([cells for _, cells in rows], [number for number, _ in rows]).fillna("")
    if rows:  # with any columns that have a name and no value
        frame = frame.reindex(columns=range(max(len(header), frame.shape[1])), fill_value="")
    if frame.shape[1] > 1:
        return _marked_ids(frame, header, str(path), len(frame) == graph.num_nodes)
    return frame.get(0, pd.Series()), None


def _marked_ids(
    frame: pd.DataFrame, header: list[str], source: str, has_all: bool
) -> tuple[pd.Series, pd.Series | None]:
    """Picks the column of ids, and any column that marks the members, out of several.

    `has_all` says whether the table has a row for every node.
    """
    table = Table(source, frame, header[: frame.shape[1]] or None, ",")
    words = frame.apply(lambda column: column.str.casefold())
    flags = [c for c in frame if words[c].isin(_FLAGS).all() and words[c].duplicated().any()]
    heads = table.names or [""] * frame.shape[1]
    marking = [c for c in frame if heads[c] and _MARKING.fullmatch(heads[c])]

    def marks_members(column: int) -> bool:
        if has_all and column in flags and heads[column] in ("", "0", "x"):  # an unnamed mask
            return True
        if column in marking and words[column].isin(_FLAGS).all():
            return True
        values = set(words[column])
        return values <= {*PART_WORDS, ""} and not values.isdisjoint(TRAIN + VALIDATION)

    marks = list(filter(marks_members, frame))
    others = [c for c in frame if c not in marks]
    found = [c for c in others if names_ids(heads[c])] or others
    is_index = not heads[0] if table.names else table.counts_rows(0) or table.counts_rows(0, 1)
    if found == [0, 1] and is_index and table.name(1) in ("x", "0", "column 2"):
        found = [1]
    if len(found) != 1 or len(marks) > 1:
        raise table.unclear("give one node id a line, or head their column id")
    # A column named `split` that marks no member must not make members of every row.
    unread = (c for c in frame if c not in marks + found)
    for column in (c for c in unread if words[c].nunique() > 1 or c in marking):
        may_mark = column in flags + marking or words[column].isin(_GROUPS).mean() >= 0.5
        if may_mark and plain(name := table.name(column)) not in ("label", "y", "class", "target"):
            raise table.unclear(
                f"if {name} marks the members, name it member and give 1 or 0; or else remove it"
            )
    return frame[found[0]], words[marks[0]] if marks else None
