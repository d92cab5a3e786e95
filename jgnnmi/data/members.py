"""Nodes as a user names them: by their ids, in a list or a file, or by a mask."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.alignment import ids_are_shuffled_rows, ranks_by_id
from jgnnmi.data.cells import read_cells
from jgnnmi.data.graph import Graph, is_path
from jgnnmi.errors import InputError

ID_HEADER = re.compile(r"((node|member|train)s?[ _-]?)?(ids?|index|idx)?|\w+[ _-]id", re.IGNORECASE)


def member_mask(graph: Graph, members: Any, row_order: str | None = None) -> np.ndarray:
    """`members` is a Boolean mask, node ids, or the path of a file with one id a line."""
    if is_path(members):
        places, ids = _read_ids(graph, Path(members).expanduser())
    else:
        given = np.asarray(list(members) if isinstance(members, set | frozenset) else members)
        if given.ndim != 1 or (given.dtype == bool and len(given) != graph.num_nodes):
            raise InputError(
                f"members must be node ids, or a Boolean mask of {graph.num_nodes} nodes, "
                f"not of shape {given.shape}"
            )
        if given.dtype == bool and row_order == "id" and not has_index(graph, members):
            return given[ranks_by_id(graph)]
        if given.dtype == bool:
            return in_graph_order(graph, given, members, "members")
        places, ids = [f"members[{at}]" for at in range(len(given))], list(map(str, given))
    if len(ids) == graph.num_nodes > 2 and set(ids) <= {"0", "1"}:
        raise InputError("the members look like a 0/1 mask; give the ids of the nodes marked 1")
    return np.isin(np.arange(graph.num_nodes), nodes_named(graph, places, ids))


def in_graph_order(graph: Graph, rows: np.ndarray, source: Any, what: str) -> np.ndarray:
    """A copy of `rows`. If `source` is from pandas and has an index of its own, that names them."""
    ordered, places = rows.copy(), [f"the index of {what}"] * len(rows)
    if has_index(graph, source):
        ordered[nodes_named(graph, places, map(str, source.index))] = rows
    return ordered


def has_index(graph: Graph, source: Any) -> bool:
    """One that only counts the rows is pandas' default, unless it is named as ids."""
    if not isinstance(source, pd.Series | pd.DataFrame):
        return False
    counts = source.index.equals(pd.RangeIndex(len(source)))
    return not counts or (names_ids(str(source.index.name)) and ids_are_shuffled_rows(graph))


def names_ids(header: str) -> bool:
    return bool(ID_HEADER.fullmatch(header)) and header.lower() not in ("", "index", "idx")


def own_ids(graph: Graph) -> set[str]:
    return set() if graph.ids is None else set(graph.ids.tolist())


def nodes_named(graph: Graph, places: Iterable[str], ids: Iterable[str]) -> list[int]:
    """The row of each id, none of which may repeat. `places` say where each one stands."""
    rows = {} if graph.ids is None else {name: row for row, name in enumerate(graph.ids.tolist())}
    found: dict[int, None] = {}
    for place, name in zip(places, ids, strict=True):
        row = _row_number(name, graph.num_nodes) if graph.ids is None else rows.get(name)
        if row is None:
            hint = f"; its nodes are 0 to {graph.num_nodes - 1}" * (graph.ids is None)
            raise InputError(f"{place}: {graph.name} has no node {name!r}{hint}")
        if row in found:
            raise InputError(f"{place}: node {name} is listed twice")
        found[row] = None
    return list(found)


def _row_number(name: str, nodes: int) -> int | None:
    """NumPy and spreadsheets also write a whole number as 1.2e+01 or 12.0."""
    try:
        number = float(name)
    except ValueError:
        return None
    return int(number) if number.is_integer() and 0 <= number < nodes else None


def _read_ids(graph: Graph, path: Path) -> tuple[list[str], list[str]]:
    own = own_ids(graph)
    rows = read_cells(path, own)
    lines = [cells[0] for _, cells in rows if cells]
    if lines[:1] == ["0"] and all(map(str.isdecimal, lines)) and lines != sorted(lines, key=int):
        raise InputError(
            f"{path} starts with 0, which may be a node or the header that pandas writes; "
            "begin the file with a header line: id"
        )
    for at, (_, cells) in enumerate(rows[:3]):
        if len(cells) == 1 and ID_HEADER.fullmatch(cells[0]) and cells[0] not in own:
            above = [name for _, title in rows[:at] for name in title[:1]]
            if not any(name in own or name.isdecimal() for name in above):
                rows = rows[at + 1 :]
            break
    for number, cells in rows:
        if len(cells) != 1:
            raise InputError(f"{path}, line {number}: {len(cells)} cells; give one node id a line")
    return [f"{path}, line {number}" for number, _ in rows], [cells[0] for _, cells in rows]
