"""On the host: from graphs to the jobs that train any method."""

import dataclasses
import functools
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple

import jax
import jraph
import numpy as np
import scipy.sparse

from jgnnmi.data.graph import UNLABELLED, Features, Graph
from jgnnmi.keys import edge_rng
from jgnnmi.methods.calls import Fit
from jgnnmi.methods.protocol import Method, Supervision
from jgnnmi.methods.scaling import Scaler
from jgnnmi.nn.graphs import (
    Layout,
    pad_edges,
    pad_features,
    pad_rows,
    round_up,
    shared_layout,
)
from jgnnmi.privacy.balancing import balanced
from jgnnmi.privacy.budget import Sizes
from jgnnmi.privacy.guarantee import Guarantee, traced_mechanisms
from jgnnmi.seeding import Randomness, Secret, draw_key
from jgnnmi.splits.split import Split, induced_edges, training_view
from jgnnmi.training.sweeping import Job, Tag, usual_width


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """All that one training may see: no label is read outside the two masks.

    Attributes:
        rows: Its nodes' places in a larger graph, if it is a part of one.
    """

    features: Features
    adjacency: scipy.sparse.csr_array
    labels: np.ndarray
    train: np.ndarray
    validation: np.ndarray | None = None
    scaler: Scaler | None = None
    rows: np.ndarray | None = None


def membership_task(
    graph: Graph,
    split: Split,
    setting: str,
    scaler: Scaler | None = None,
    validation: np.ndarray | None = None,
) -> Task:
    """Validation nodes are never trained on. Inductively they have only the edges among them."""
    seen, train = split, split.members
    if validation is not None:
        train = train & ~validation
        edges = [split.edges[train[split.edges].all(axis=1)], induced_edges(graph, validation)]
        seen = Split(train | validation, np.concatenate(edges))
    nodes, adjacency = training_view(graph, seen, setting)
    rows = None if adjacency is graph.adjacency else nodes
    features = graph.features if rows is None else graph.features[rows]
    held_out = None if validation is None else validation[nodes]
    return Task(features, adjacency, graph.labels[nodes], train[nodes], held_out, scaler, rows)


class PlacedGraph:
    """A whole graph on the device, for all its trainings and queries. It goes there once."""

    def __init__(self, graph: Graph, backend: str) -> None:
        @functools.cache
        def layout(dense: bool) -> Layout:
            return shared_layout([(graph.features, graph.adjacency)], backend, dense)

        features = functools.cache(lambda at: jax.device_put(pad_features(graph.features, at)))
        self.layout: Callable[[bool], Layout] = layout
        self.features: Callable[[bool], Any] = lambda dense: features(layout(dense))


def largest_sizes(tasks: Iterable[Task]) -> Sizes:
    counts = [(len(task.labels), task.train.sum(), task.adjacency.nnz) for task in tasks]
    nodes, train_nodes, edges = np.max(counts, axis=0).tolist()
    return Sizes(nodes=nodes, train_nodes=train_nodes, directed_edges=edges)


class Request(NamedTuple, Generic[Tag]):
    """One training. `source` names its task, which is built only when it is needed."""

    tag: Tag
    source: Hashable
    guarantee: Guarantee | None
    randomness: Randomness


def training_jobs(
    method: Method,
    requests: Sequence[Request[Tag]],
    build_task: Callable[[Any], Task],
    sizes: Sizes,
    backend: str,
    chunk_size: int | None,
    whole: PlacedGraph | None = None,
    only: Container[Tag] | None = None,
) -> Iterator[Job[Tag]]:
    """Jobs that give an `Outcome`, with logits where the task has validation nodes.

    Shapes come from these requests alone, so no other run can change them. Nor can `only`, the
    tags of those that are still wanted. `whole` is the graph that every task is, or is a part of.
    """
    wanted = [request for request in requests if only is None or request.tag in only]
    if not wanted:
        return
    task_of = functools.lru_cache(1)(build_task)
    sources = dict.fromkeys(request.source for request in requests)
    graphs = ((task.features, task.adjacency) for task in map(task_of, sources))
    layout = shared_layout(graphs, backend, method.dense_features)
    width = usual_width() if chunk_size is None else min(chunk_size, len(requests))

    # What every run has in common goes to the device once, and is not mapped over.
    one_graph = len(sources) == 1 or bool(whole and task_of(wanted[0].source).rows is None)
    # A part's tiles cannot be picked from the whole graph's.
    tiled_part = layout.csr and layout.feature_room and task_of(wanted[0].source).rows is not None
    features = None
    if whole and method.traced and not tiled_part:
        features = whole.features(method.dense_features or (layout.csr and not layout.feature_room))
    placed: dict[Any, Any] = {}

    for request in wanted:
        task, secret = task_of(request.source), request.randomness.secret
        own = {
            "init_key": draw_key(request.randomness.public),
            "secret_key": secret.draw_key(),
            "mechanisms": traced_mechanisms(request.guarantee),
        }
        edges = usable_edges(request.guarantee, secret, task.adjacency)
        common = {} if features is None else {"features": features}
        degree = request.guarantee.balanced_degree if request.guarantee else None
        for name, make in _parts(task, edges, degree, layout, sizes, features).items():
            is_common = len(sources) == 1 if name in ("train", "validation") else one_graph
            if is_common and (name != "edges" or edges is task.adjacency):
                if (name, degree) not in placed:
                    placed[name, degree] = jax.device_put(make())
                common[name] = placed[name, degree]
            else:
                own[name] = make()
        if not method.traced and task.rows is not None:  # which lets it find the edges as given
            parts: Any = own if "edges" in own else common
            parts["edges"] = parts["edges"]._replace(globals={"rows": task.rows})
        yield Job(request.tag, Fit(method), own, (common,), width, method.traced)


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
    task: Task,
    edges: scipy.sparse.csr_array,
    balanced_degree: int | None,
    layout: Layout,
    sizes: Sizes,
    shared_features: Any,
) -> dict[str, Callable[[], Any]]:
    """What makes each of a run's padded arrays."""

    def supervision(mask: np.ndarray, room: int) -> Supervision:
        nodes = pad_rows(np.flatnonzero(mask).astype(np.int32), room, layout.nodes - 1)
        labels = np.where(mask, task.labels, UNLABELLED)
        return Supervision(nodes, pad_rows(labels, layout.nodes, UNLABELLED))

    def rows() -> np.ndarray | None:
        if shared_features is None or task.rows is None:
            return None
        return pad_rows(task.rows.astype(np.int32), layout.nodes, shared_features.shape[0])

    held_out = task.validation
    own = {"features": lambda: pad_features(task.features, layout)}
    return (own if shared_features is None else {}) | {
        "rows": rows,
        "scaling": lambda: task.scaler and task.scaler(task.features),
        "edges": lambda: pad_any_edges(edges, layout, balanced_degree),
        "train": lambda: supervision(task.train, sizes.train_nodes),
        "validation": lambda: None if held_out is None else supervision(held_out, held_out.sum()),
    }
