"""The Graph record: checked once, on the host, and never changed."""

import dataclasses
import functools
import hashlib
import os
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np
import scipy.sparse

from jgnnmi.data.arcs import Arcs, as_arcs
from jgnnmi.data.limits import MAX_CLASSES, check_size
from jgnnmi.data.parts import Parts, checked_parts
from jgnnmi.data.schema import CLASSES, EVERY_NUMBER, Schema, as_schema
from jgnnmi.errors import InputError
from jgnnmi.memory import check_room

UNLABELLED = -1
DEGREE_FEATURE = "(log degree)"

Features: TypeAlias = np.ndarray | scipy.sparse.csr_array


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Graph:
    """An undirected graph for node classification. It keeps its own copy of the arrays.

    Attributes:
        features: A row a node, dense or SciPy sparse; kept as float32.
        labels: A class from 0 upward for each node, or -1. An unlabelled node passes messages
            and is never trained on or scored.
        edges: Pairs of node indices, shape (edges, 2), in either or both directions, or a SciPy
            sparse adjacency matrix. Kept as each edge once, the smaller index first, without
            loops or repeats.
        ids: Each node's own name, for tables and for `audit`; kept as text. Without them a node
            is named by its row, from 0.
        class_names: Each class's own name, for tables and figures.
        feature_names: Each feature's own name. A saved model matches its columns by them.
        name: What the tables call the graph.
        synthetic: Whether it was generated. The tables say so.
        schema: What you declare public about it. `class_names` declare the classes too.
        inferred: What a loader has taken from the rows for want of a declaration, such as a
            column's categories. While there is any, no node-level model is for release.
        parts: Its own split, as masks of the training, validation and test nodes.
        directed: Whether your own functions get `edges` one way, as they are given here. The
            built-in methods, samplers and attacks take every edge as undirected.
        edge_weights: A number, or a row, for each of `edges`, which only your own functions get.
        arcs: The edges as given, as `pairs` and `weights`, if they are directed or weighted.
        published: For a named set, a checksum of its features. By default no model scales those.
        notes: What was changed, left out or assumed in making it.
    """

    features: Features
    labels: np.ndarray
    edges: np.ndarray
    ids: np.ndarray | None = None
    class_names: Sequence[str] | None = None
    feature_names: Sequence[str] | None = None
    name: str = "graph"
    synthetic: bool = False
    schema: Schema | None = None
    inferred: tuple[str, ...] = ()
    parts: Parts | None = None
    directed: dataclasses.InitVar[bool] = False
    edge_weights: dataclasses.InitVar[Any] = None
    arcs: Arcs | None = None
    published: int | None = None
    notes: tuple[str, ...] = dataclasses.field(default=(), init=False)
    # The flags that load this graph again. `dataclasses.replace` drops them, as it should.
    _flags: Mapping[str, Any] = dataclasses.field(default_factory=dict, init=False)
    # For tables: reads them again as a saved model's were read.
    _rereader: Callable[[Any], "Graph"] | None = dataclasses.field(default=None, init=False)
    # The names of the tasks that it fits, the usual one first.
    _tasks: ClassVar[tuple[str, ...]] = ("node_classification", "link_prediction")

    def __post_init__(self, directed: bool, edge_weights: Any) -> None:
        object.__setattr__(self, "features", checked_features(self.features))
        object.__setattr__(self, "labels", _checked_labels(self.labels, self.num_nodes))
        pairs, weights, notes = _checked_pairs(self.edges, self.num_nodes)
        edges, changes = _distinct_edges(pairs, self.num_nodes)
        edges.flags.writeable, notes = False, changes + notes
        if directed or edge_weights is not None:
            weights = weights if edge_weights is None else edge_weights
            object.__setattr__(self, "arcs", as_arcs(pairs, weights, directed, self.num_nodes))
        if self.arcs and self.arcs.pairs.max(initial=0) >= self.num_nodes:
            raise InputError("the arcs are another graph's; with other nodes, give arcs=None")
        if self.parts is not None:
            object.__setattr__(self, "parts", checked_parts(self.parts, self.num_nodes))
        if unlabelled := np.count_nonzero(self.labels == UNLABELLED):
            notes.append(f"{unlabelled:,} nodes have no label, and are not trained on or scored")
        object.__setattr__(self, "edges", edges)
        object.__setattr__(self, "notes", tuple(notes))
        for field, count in (
            ("class_names", self.num_classes),
            ("feature_names", self.features.shape[1]),
        ):
            if (names := getattr(self, field)) is not None:
                object.__setattr__(self, field, tuple(map(str, names)))
                if len(names) < count:
                    raise InputError(f"{field} must have {count} names, not {len(names)}")
        if self.schema is not None:
            with_schema(self, as_schema(self.schema))
        if self.ids is not None:
            object.__setattr__(self, "ids", _checked_ids(self.ids, self.num_nodes))

    @property
    def num_nodes(self) -> int:
        return self.features.shape[0]

    @property
    def num_classes(self) -> int:
        return int(self.labels.max()) + 1

    @property
    def _features_from_edges(self) -> bool:
        return DEGREE_FEATURE in (self.feature_names or ())

    def _described(self, usual: dict[str, Any]) -> dict[str, Any]:
        """The row of `describe`, which a subclass puts in its own terms."""
        return usual

    def _further_content(self) -> tuple[Any, ...]:
        """A subclass's own data, as whole numbers, for the fingerprint."""
        return ()

    @functools.cached_property
    def adjacency(self) -> scipy.sparse.csr_array:
        """The symmetric 0/1 matrix of the edges."""
        return adjacency_matrix(self.edges, self.num_nodes)

    def __repr__(self) -> str:
        return (
            f"Graph({title(self)}: {self.num_nodes} nodes, {len(self.edges)} edges, "
            f"{self.num_classes} classes, {self.features.shape[1]} features)"
        )


def title(graph: Graph) -> str:
    return f"{graph.name} (synthetic)" if graph.synthetic else graph.name


def node_ids(graph: Graph) -> np.ndarray:
    return np.arange(graph.num_nodes) if graph.ids is None else graph.ids


def class_names(graph: Graph) -> list[str]:
    names = graph.class_names or declared_classes(graph) or map(str, range(graph.num_classes))
    return list(names)[: graph.num_classes]


def declared_classes(graph: Graph) -> Sequence[str] | None:
    """Returns the classes that the user declared, or None if they do not cover the labels."""
    names: Any = graph.class_names or (graph.schema and graph.schema.classes) or ()
    return names if len(names) >= graph.num_classes and CLASSES not in graph.inferred else None


def declared_ranges(graph: Graph) -> np.ndarray:
    """Returns the schema's lowest and highest value for each feature, or NaN if it has none."""
    ranges = np.full((graph.features.shape[1], 2), np.nan)
    given = dict((graph.schema and graph.schema.ranges) or {})
    if not given:
        return ranges
    names = (graph.feature_names or [""] * len(ranges))[: len(ranges)]
    if EVERY_NUMBER in given:
        ranges[["=" not in name for name in names]] = given.pop(EVERY_NUMBER)  # not one-hot
    # A column of lists gives the features name[0], name[1] and so on.
    columns = np.array(
        [name.partition("[")[0].casefold() or str(at) for at, name in enumerate(names)]
    )
    for name, ends in given.items():
        if not (found := columns == name.partition("[")[0].casefold()).any():
            raise InputError(f"the schema has a range for {name!r}, which is no numeric feature")
        ranges[found] = ends
    return ranges


def with_schema(graph: Graph, schema: Schema) -> Graph:
    """Sets the schema in place, so use it only on a graph that was just made."""
    object.__setattr__(graph, "schema", schema)
    declared_ranges(graph)  # refuses a range for no feature
    return graph


def is_path(given: Any) -> bool:
    return isinstance(given, str | os.PathLike)


def as_dense(matrix: Features) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def with_flags(graph: Graph, **flags: Any) -> Graph:
    """Records in place the command-line flags that load this graph again."""
    object.__setattr__(graph, "_flags", flags)
    return graph


def as_published(graph: Graph) -> Graph:
    """Marks a named set in place."""
    object.__setattr__(graph, "published", _checksum(graph.features))
    return graph


def is_published(graph: Graph) -> bool:
    """Whether it has a named set's features, whatever else was replaced."""
    return graph.published is not None and graph.published == _checksum(graph.features)


def _checksum(features: Features) -> int:
    """The same for a dense and a sparse matrix."""
    if not isinstance(features, np.ndarray):
        return zlib.crc32(np.ascontiguousarray(features.data).data)
    blocks = np.array_split(features, 1 + features.size // 2**22)
    return functools.reduce(lambda so_far, rows: zlib.crc32(rows[rows != 0], so_far), blocks, 0)


def relabelled(graph: Graph, labels: np.ndarray) -> Graph:
    """Returns a copy with other labels, which keeps the flags."""
    return with_flags(dataclasses.replace(graph, labels=labels), **graph._flags)


def with_rereader(graph: Graph, rereader: Callable[[Any], Graph]) -> Graph:
    """Records in place how to read the graph's tables again for a saved model."""
    object.__setattr__(graph, "_rereader", rereader)
    return graph


def adjacency_matrix(edges: np.ndarray, num_nodes: int) -> scipy.sparse.csr_array:
    """The symmetric 0/1 matrix of edges that are each listed once."""
    ones = np.ones(len(edges), np.float32)
    one_way = scipy.sparse.csr_array((ones, tuple(edges.T)), shape=(num_nodes, num_nodes))
    return one_way + one_way.T


def canonical_edges(pairs: np.ndarray, num_nodes: int) -> np.ndarray:
    """Each undirected edge once, sorted, the smaller index first, without loops."""
    return _distinct_edges(pairs, num_nodes)[0]


def _distinct_edges(pairs: np.ndarray, num_nodes: int) -> tuple[np.ndarray, list[str]]:
    """The canonical edges, and what was changed to get them."""
    low, high = np.minimum(*pairs.T), np.maximum(*pairs.T)
    codes = ((low.astype(np.int64) * num_nodes + high) * 2 + (pairs[:, 0] == high))[low != high]
    codes.sort()
    listed, directed = len(codes), np.count_nonzero(np.diff(codes, prepend=-1))
    codes >>= 1
    codes = codes[np.diff(codes, prepend=-1) != 0]
    changes = {
        "edges were given in one direction, and mirrored": 2 * len(codes) - directed,
        "loops were dropped": len(pairs) - listed,
        "repeated edges were dropped": listed - directed,
    }
    edges = np.empty((len(codes), 2), np.int32)
    np.divmod(codes, num_nodes, out=(edges[:, 0], edges[:, 1]), casting="unsafe")
    return edges, [f"{count:,} {change}" for change, count in changes.items() if count]


def fingerprint(graph: Graph, labelled: bool = True) -> str:
    """A SHA-256 of the content, whatever file or matrix format it came in."""
    features = scipy.sparse.csr_array(graph.features)
    digest = hashlib.sha256(features.data.astype("<f4").data)
    labels = graph.labels if labelled else ()
    entries = features.shape, features.indptr, features.indices
    for part in (*entries, labels, graph.edges, *graph._further_content()):
        digest.update(np.asarray(part, "<i8").tobytes())
    return digest.hexdigest()


def checked_features(given: Any) -> Features:
    sparse = scipy.sparse.issparse(given)
    matrix = given if sparse else _as_array("features", given)
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise InputError(f"features must have a row a node and a column, not shape {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"features must be real numbers, not {matrix.dtype}")
    check_size("the matrix of features", nodes=matrix.shape[0], features=matrix.shape[1])
    check_room(4.0 * matrix.size, "the matrix of features")  # a sparse one counts stored values
    with np.errstate(over="ignore"):  # reported below, with its place
        features = matrix.astype(np.float32)
    if sparse:
        features = scipy.sparse.csr_array(features)
        features.sum_duplicates()
        features.eliminate_zeros()
    values: Any = features.data if sparse else features
    if not np.isfinite(values).all():
        entries = scipy.sparse.coo_array(features)
        first = np.argmin(np.isfinite(entries.data))
        raise InputError(
            f"feature {entries.col[first]} of node {entries.row[first]} is {entries.data[first]}; "
            "features must not be NaN, infinite or too large for float32"
        )
    values.flags.writeable = False
    return features


def _checked_labels(given: Any, num_nodes: int) -> np.ndarray:
    labels = whole_numbers("labels", given)
    if labels.shape != (num_nodes,):
        raise InputError(f"labels have shape {labels.shape}, but features have {num_nodes} rows")
    wrong = np.flatnonzero((labels < UNLABELLED) | (labels >= MAX_CLASSES))
    if wrong.size:
        raise InputError(
            f"node {wrong[0]} has label {labels[wrong[0]]}; "
            f"a label is a class from 0 to {MAX_CLASSES - 1}, or {UNLABELLED} for none"
        )
    labels = labels.astype(np.int32)
    labels.flags.writeable = False
    return labels


def _checked_pairs(given: Any, num_nodes: int) -> tuple[np.ndarray, Any, list[str]]:
    """Returns the edges as pairs and, for a sparse adjacency matrix, any weights and notes."""
    notes, weights = [], None
    if scipy.sparse.issparse(given):
        if given.shape != (num_nodes, num_nodes):
            raise InputError(f"the adjacency has shape {given.shape}, for {num_nodes} nodes")
        entries = scipy.sparse.coo_array(given)
        given = np.stack(entries.coords, axis=1)[entries.data != 0]
        if entries.nnz and not len(given):
            raise InputError("every edge of the adjacency has weight 0")
        if not np.isin(entries.data, (0, 1)).all():
            notes.append("weights of edges are ignored; every weight but 0 is an edge")
            weights = entries.data[entries.data != 0]
    pairs = whole_numbers("edges", given)
    if pairs.size == 0:
        pairs = pairs.reshape(0, 2)
    if pairs.ndim != 2 or pairs.shape[1] != 2:
        raise InputError(
            f"edges must be unweighted pairs of shape (edges, 2), not {pairs.shape}; "
            "transpose an edge_index of shape (2, edges)"
        )
    check_size("the graph", edges=len(pairs) // 2)
    wrong = np.flatnonzero(((pairs < 0) | (pairs >= num_nodes)).any(axis=1))
    if wrong.size:
        raise InputError(
            f"edge {wrong[0]}, {tuple(pairs[wrong[0]].tolist())}, leads to no node: "
            f"the nodes are 0 to {num_nodes - 1}"
        )
    return pairs.astype(np.int32, copy=False), weights, notes


def _checked_ids(given: Any, num_nodes: int) -> np.ndarray:
    ids = _as_array("ids", given)
    if ids.dtype == object and ids.ndim == 1:
        longest = max((len(str(name)) for name in ids), default=0)
        check_room(4.0 * len(ids) * longest, f"ids of up to {longest:,} characters")
    ids = ids.astype(str)
    if ids.shape != (num_nodes,):
        raise InputError(f"ids have shape {ids.shape}, but features have {num_nodes} rows")
    distinct, counts = np.unique(ids, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"{counts.max()} nodes have the id {str(distinct[counts.argmax()])!r}")
    ids.flags.writeable = False
    return ids


def whole_numbers(name: str, given: Any) -> np.ndarray:
    values = _as_array(name, given)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must be whole numbers, not {values.dtype}")
    if values.dtype.kind == "f":
        wrong = values[~np.isfinite(values) | (values != np.floor(values))]
        if wrong.size:
            raise InputError(f"{name} must be whole numbers, not {wrong[0]}")
    return values


def _as_array(name: str, given: Any) -> np.ndarray:
    try:
        return np.asarray(given)
    except ValueError as error:
        raise InputError(f"{name} must form an array: {error}") from error
