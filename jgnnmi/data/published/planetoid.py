"""Planetoid's layout (Yang, Cohen and Salakhutdinov 2016): Cora, CiteSeer and PubMed."""

from pathlib import Path

import numpy as np
import scipy.sparse

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.data.limits import MAX_CLASSES
from jgnnmi.data.parts import Parts
from jgnnmi.data.published.number_rows import read_number_rows
from jgnnmi.data.published.pickles import read_pickle
from jgnnmi.errors import InputError

_VALIDATION_NODES = 500


def read_planetoid(folder: Path, name: str) -> Graph:
    """Reads `ind.NAME.*`. A node that has no row gets zero features and no label."""
    paths = {part: folder / f"ind.{name}.{part}" for part in ("allx", "tx", "ally", "ty", "graph")}
    features = _stacked(paths["allx"], paths["tx"])
    one_hot = _stacked(paths["ally"], paths["ty"])
    neighbours = read_pickle(paths["graph"])
    if not isinstance(neighbours, dict) or not all(type(n) is list for n in neighbours.values()):
        raise InputError(f"{paths['graph']} holds no adjacency lists")

    index_path = folder / f"ind.{name}.test.index"
    test_nodes = np.array(
        [number for row in read_number_rows(index_path)[1].values() for number in row]
    )
    num_rows, num_nodes = features.shape[0], max(features.shape[0], len(neighbours))
    # `allx` holds the first nodes in order; row i of `tx` belongs to node `test.index[i]`.
    node_of_row = np.concatenate([np.arange(read_pickle(paths["allx"]).shape[0]), test_nodes])
    distinct_nodes = np.intersect1d(node_of_row, np.arange(num_nodes))
    if not len(node_of_row) == len(distinct_nodes) == one_hot.shape[0] == num_rows:
        raise InputError(
            f"{index_path} must give each row of {paths['tx'].name} and {paths['ty'].name} a node "
            f"of its own, below {num_nodes}"
        )

    place = scipy.sparse.csr_array(
        (np.ones(num_rows), (node_of_row.astype(int), np.arange(num_rows))), (num_nodes, num_rows)
    )
    if one_hot.shape[1] > MAX_CLASSES:
        raise InputError(f"{paths['ally']} has more classes than the limit of {MAX_CLASSES:,}")
    one_hot = (place @ one_hot).toarray()
    # The named sets' `y` is not downloaded, and has twenty nodes of each class.
    labelled = folder / f"ind.{name}.y"
    count = _stacked(labelled).shape[0] if labelled.exists() else 20 * one_hot.shape[1]
    rows = np.arange(num_nodes)
    tested = np.isin(rows, test_nodes)
    return Graph(
        features=place @ features,
        labels=np.where(one_hot.any(axis=1), one_hot.argmax(axis=1), UNLABELLED),
        edges=[(node, other) for node, row in neighbours.items() for other in row],  # type: ignore[arg-type]
        name=name,
        parts=Parts(
            rows < count, (count <= rows) & (rows < count + _VALIDATION_NODES) & ~tested, tested
        ),
    )


def _stacked(*paths: Path) -> scipy.sparse.csr_array:
    matrices = [read_pickle(path) for path in paths]
    widths = {matrix.shape[1] if getattr(matrix, "ndim", 0) == 2 else 0 for matrix in matrices}
    if len(widths) != 1 or 0 in widths:
        raise InputError(f"{' and '.join(map(str, paths))} must hold matrices of one width")
    return scipy.sparse.vstack([scipy.sparse.csr_array(matrix) for matrix in matrices])
