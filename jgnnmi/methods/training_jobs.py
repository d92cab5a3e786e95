"""On the host: from graphs to the jobs that train any method."""

import dataclasses
import functools
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple

import jax
import jraph
import numpy as np
import scipy.sparse

from jgnnmi.data.graph import Graph
from jgnnmi.keys import edge_rng
from jgnnmi.methods.entry_points import fit
from jgnnmi.methods.protocol import Method, Supervision
from jgnnmi.nn.graphs import (
    Layout,
    pad_edges,
    pad_features,
    pad_rows,
    round_up,
    shared_layout,
)
from jgnnmi.privacy.budget import Sizes
from jgnnmi.privacy.edge_weights import balanced
from jgnnmi.privacy.guarantee import Guarantee, traced_mechanisms
from jgnnmi.seeds import Randomness, Secret, draw_key
from jgnnmi.tasks.protocol import TrainingData
from jgnnmi.training.bound import Bound
from jgnnmi.training.jobs import Job, Tag, usual_width


class PlacedGraph:
    """A whole graph on the device, for all its trainings and queries. It goes there once.

    A compiled method gets `inputs`, if there are any, in place of the features.
    """

    def __init__(self, graph: Graph, inputs: Any = None) -> None:
        @functools.cache
        def layout(dense: bool) -> Layout:
            return shared_layout([(graph.features, graph.adjacency)], dense)

        self.graph, self.inputs = graph, inputs and jax.device_put(inputs)
        features = functools.cache(lambda at: jax.device_put(pad_features(graph.features, at)))
        self.layout: Callable[[bool], Layout] = layout
        self.features: Callable[[bool], Any] = lambda dense: features(layout(dense))

    def is_all_of(self, data: TrainingData) -> bool:
        return data.features is self.graph.features and data.adjacency is self.graph.adjacency


def largest_sizes(datasets: Iterable[TrainingData]) -> Sizes:
    counts = [(len(data.labels), data.train.sum(), data.adjacency.nnz) for data in datasets]
    nodes, train_nodes, edges = np.max(counts, axis=0).tolist()
    return Sizes(nodes=nodes, train_nodes=train_nodes, directed_edges=edges)


class Request(NamedTuple, Generic[Tag]):
    """One training. `source` names its data, which is built only when it is needed."""

    tag: Tag
    source: Hashable
    guarantee: Guarantee | None
    randomness: Randomness


def training_jobs(
    method: Method,
    requests: Sequence[Request[Tag]],
    build_data: Callable[[Any], TrainingData],
    sizes: Sizes,
    chunk_size: int | None,
    whole: PlacedGraph | None = None,
    only: Container[Tag] | None = None,
) -> Iterator[Job[Tag]]:
    """Jobs that give an `Outcome`, with logits where there are validation nodes.

    Shapes come from these requests alone, so no other run can change them. Nor can `only`, the
    tags of those that are still wanted. `whole` is the graph that each training sees a part of.
    """
    wanted = [request for request in requests if only is None or request.tag in only]
    if not wanted:
        return
    data_of = functools.lru_cache(1)(build_data)
    sources = dict.fromkeys(request.source for request in requests)
    graphs = ((data.features, data.adjacency) for data in map(data_of, sources))
    layout = shared_layout(graphs, method.dense_features)
    width = usual_width() if chunk_size is None else min(chunk_size, len(requests))

    # What every run has in common goes to the device once, and is not mapped over.
    placed: dict[Any, Any] = {}

    for request in wanted:
        data, secret = data_of(request.source), request.randomness.secret
        own: dict[str, Any] = {
            "init_key": draw_key(request.randomness.public),
            "secret_key": secret.draw_key(),
            "mechanisms": traced_mechanisms(request.guarantee),
        }
        edges = usable_edges(request.guarantee, secret, data.adjacency)
        features = _shared_features(method, data, layout, whole)
        common = {} if features is None else {"features": features}
        is_whole = whole is not None and whole.is_all_of(data)
        degree = request.guarantee.balanced_degree if request.guarantee else None
        for name, make in _parts(data, edges, degree, layout, sizes, features).items():
            is_common = len(sources) == 1 or (is_whole and name not in ("train", "validation"))
            if is_common and (name != "edges" or edges is data.adjacency):
                if (name, degree) not in placed:
                    placed[name, degree] = jax.device_put(make())
                common[name] = placed[name, degree]
            else:
                own[name] = make()
        _add_rows(method, data, own if "edges" in own else common)
        for later in data.deletion:  # which keep the scaling of the first training
            makers = _parts(later, later.adjacency, None, layout, sizes, features)
            parts = {name: make() for name, make in makers.items() if name != "scaling"}
            own.setdefault("deletion", []).append(_add_rows(method, later, parts))
        yield Job(request.tag, Bound(fit, method), own, (common,), width, method.traced)


def _add_rows(method: Method, data: TrainingData, parts: dict[str, Any]) -> dict[str, Any]:
    """They let a user's function find the edges as they were given."""
    if not method.traced and data.rows is not None:
        parts["edges"] = parts["edges"]._replace(globals={"rows": data.rows})
    return parts


def _shared_features(
    method: Method, data: TrainingData, layout: Layout, whole: PlacedGraph | None
) -> Any:
    """The whole graph's features on the device, if this training can read its own from those."""
    if not (whole and method.traced):
        return None
    if whole.inputs is not None:
        return whole.inputs
    if data.rows is None and data.features is not whole.graph.features:
        return None
    if data.rows is not None and layout.csr and layout.feature_room:
        return None  # some rows' tiles cannot be picked from the whole graph's
    return whole.features(method.dense_features or (layout.csr and not layout.feature_room))


def usable_edges(
    guarantee: Guarantee | None, secret: Secret, adjacency: scipy.sparse.csr_array
) -> scipy.sparse.csr_array:
    return guarantee.usable_edges(edge_rng(secret), adjacency) if guarantee else adjacency


def pad_any_edges(
    adjacency: scipy.sparse.csr_array, layout: Layout, balanced_degree: int | None = None
) -> jraph.GraphsTuple:
    """A perturbed graph can outgrow the layout. It then gets a larger one, and is never cut."""
    room = max(layout.edges, round_up(adjacency.nnz))
    graph = pad_edges(adjacency, dataclasses.replace(layout, edges=room))
    return balanced(graph, adjacency, balanced_degree) if balanced_degree else graph


def _parts(
    data: TrainingData,
    edges: scipy.sparse.csr_array,
    balanced_degree: int | None,
    layout: Layout,
    sizes: Sizes,
    shared_features: Any,
) -> dict[str, Callable[[], Any]]:
    """What makes each of a run's padded arrays."""

    def supervision(mask: np.ndarray, room: int) -> Supervision:
        nodes = pad_rows(np.flatnonzero(mask).astype(np.int32), room, layout.nodes - 1)
        labels = np.where(mask, data.labels.T, data.no_label).T
        return Supervision(nodes, pad_rows(labels, layout.nodes, data.no_label))

    def rows() -> np.ndarray | None:
        if shared_features is None or data.rows is None:
            return None
        return pad_rows(data.rows.astype(np.int32), layout.nodes, shared_features.shape[0])

    held_out = data.validation
    own = {"features": lambda: pad_features(data.features, layout)}
    return (own if shared_features is None else {}) | {
        "rows": rows,
        "scaling": lambda: data.scaler and data.scaler(data.features),
        "edges": lambda: pad_any_edges(edges, layout, balanced_degree),
        "train": lambda: supervision(data.train, sizes.train_nodes),
        "validation": lambda: None if held_out is None else supervision(held_out, held_out.sum()),
    }
