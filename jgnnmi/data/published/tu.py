"""The TU layout of a set of graphs (Morris et al. 2020), in which ids count from 1."""

from pathlib import Path

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import whole_numbers
from jgnnmi.data.graph_sets import GraphSet
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.table import Table, looks_numeric
from jgnnmi.errors import InputError

INDICATOR = "_graph_indicator.txt"


def read_tu(folder: Path, name: str) -> GraphSet:
    """A node's features are its label, one-hot, and its attributes; without either, a 1."""

    def file(part: str) -> Path:
        return folder / f"{name}_{part}.txt"

    def numbers(part: str, rows: int | None = None, width: int | None = None) -> np.ndarray:
        found = _numbers(file(part))
        if rows not in (None, len(found)):
            raise InputError(f"{file(part)} has {len(found):,} rows, for {rows:,} nodes")
        if width and found.size and found.shape[1] != width:
            raise InputError(f"{file(part)} must have {width} a row, not {found.shape[1]} numbers")
        return (
            whole_numbers(str(file(part)), found).astype(int).reshape(-1, width) if width else found
        )

    if not file("graph_labels").exists():
        raise InputError(f"{file('graph_labels')} is missing, and each graph needs a class")
    owners, edges = numbers("graph_indicator", width=1)[:, 0], numbers("A", width=2)
    classes, labels = np.unique(numbers("graph_labels", width=1)[:, 0], return_inverse=True)
    for part, ids, most in (("graph_indicator", owners, len(labels)), ("A", edges, len(owners))):
        if len(wrong := ids[(ids < 1) | (ids > most)]):
            raise InputError(f"{file(part)} has {wrong[0]}, and its ids count from 1 to {most:,}")
    blocks = []
    if file("node_labels").exists():
        for column in numbers("node_labels", len(owners)).T:
            kinds = np.unique(column, return_inverse=True)[1]
            blocks.append(scipy.sparse.eye_array(kinds.max() + 1, format="csr")[kinds])
    if file("node_attributes").exists():
        blocks.append(scipy.sparse.csr_array(numbers("node_attributes", len(owners))))
    notes = LoadingNotes()
    if file("edge_labels").exists() or file("edge_attributes").exists():
        notes.warn("labels and attributes of edges are ignored")
    graphs = GraphSet.of(
        features=scipy.sparse.hstack(blocks, "csr") if blocks else np.ones((len(owners), 1)),
        edges=edges - 1,
        graph_of_node=owners - 1,
        labels=labels,
        ids=np.arange(1, len(labels) + 1),
        class_names=classes.tolist(),
        name=name,
    )
    return notes.added_to(graphs)


def _numbers(path: Path) -> np.ndarray:
    def is_header(cells: list[str]) -> bool:
        return not any(map(looks_numeric, cells))

    table = Table.read(path, "numbers", is_header, LoadingNotes())
    found = np.column_stack(list(map(table.exact_numbers, table.columns)))
    if (wrong := ~np.isfinite(found).all(axis=1)).any():
        raise table.fault(wrong, "a cell is empty, or no number")
    return found
