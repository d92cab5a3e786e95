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
from jgnnmi.methods.calls import Fit
from jgnnmi.methods.protocol import Method, Supervision
from jgnnmi.methods.scaling import Scaler
from jgnnmi.nn.graphs import (
    Layout,
    pad_edges,
    pad_features,
    pad_rows,
    resolve_backend,
    round_up,
    shared_layout,
)
from jgnnmi.privacy.budget import Sizes
from jgnnmi.privacy.guarantee import Guarantee, traced_mechanisms
from jgnnmi.seeding import Randomness, draw_key
from jgnnmi.splits.split import Split, training_view
from jgnnmi.training.sweeping import Job, Tag, even_chunk_size


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """All that one training may see: no label is read outside the two masks."""

    features: Features
    adjacency: scipy.sparse.csr_array
    labels: np.ndarray
    train: np.ndarray
    validation: np.ndarray | None = None
    scaler: Scaler | None = None


def membership_task(graph: Graph, split: Split, setting: str, scaler: Scaler | None = None) -> Task:
    nodes, adjacency = training_view(graph, split, setting)
    features = graph.features if len(nodes) == graph.num_nodes else graph.features[nodes]
    return Task(features, adjacency, graph.labels[nodes], split.members[nodes], scaler=scaler)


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
    shapes_of: Sequence[Hashable] = (),
    only: Container[Tag] | None = None,
) -> Iterator[Job[Tag]]:
    """Jobs that give an `Outcome`, with logits where the task has validation nodes.

    Shapes come from these requests' sources and `shapes_of` alone, so no other run can change
    their rounding. Nor can `only`, the tags of the requests that are still wanted.
    """
    wanted = [request for request in requests if only is None or request.tag in only]
    if not wanted:
        return
    task_of = functools.lru_cache(1)(build_task)
    sources = dict.fromkeys([*shapes_of, *(request.source for request in requests)])
    graphs = ((task.features, task.adjacency) for task in map(task_of, sources))
    layout = shared_layout(graphs, backend, method.dense_features)
    if chunk_size is None:
        chunk_size = even_chunk_size(len(requests)) if resolve_backend(backend) == "jraph" else 1

    # What every run has in common goes to the device once, and is not mapped over.
    place = jax.device_put if len(sources) == 1 else lambda arrays: arrays
    nodes_of = functools.lru_cache(1)(lambda task: place(_pad_nodes(task, layout, sizes)))
    edges_of = functools.lru_cache(1)(lambda task: place(pad_edges(task.adjacency, layout)))
    for request in wanted:
        task, secret = task_of(request.source), request.randomness.secret
        own = {
            "init_key": draw_key(request.randomness.public),
            "secret_key": secret.draw_key(),
            "mechanisms": traced_mechanisms(request.guarantee),
        }
        common = dict(nodes_of(task))
        edges = usable_edges(request.guarantee, secret.rng, task.adjacency)
        if edges is task.adjacency:
            common["edges"] = edges_of(task)
        else:
            own["edges"] = pad_any_edges(edges, layout)
        if len(sources) > 1:
            own, common = own | common, {}
        width = min(chunk_size, len(requests))
        yield Job(request.tag, Fit(method), own, (common,), width, method.traced)


def usable_edges(
    guarantee: Guarantee | None, rng: np.random.Generator, adjacency: scipy.sparse.csr_array
) -> scipy.sparse.csr_array:
    return guarantee.usable_edges(rng, adjacency) if guarantee else adjacency


def pad_any_edges(adjacency: scipy.sparse.csr_array, layout: Layout) -> jraph.GraphsTuple:
    """A perturbed graph can outgrow the layout. It then gets a larger one, and is never cut."""
    room = max(layout.edges, round_up(adjacency.nnz))
    return pad_edges(adjacency, dataclasses.replace(layout, edges=room))


def _pad_nodes(task: Task, layout: Layout, sizes: Sizes) -> dict[str, Any]:
    def supervision(mask: np.ndarray, room: int) -> Supervision:
        nodes = pad_rows(np.flatnonzero(mask).astype(np.int32), room, layout.nodes - 1)
        labels = np.where(mask, task.labels, UNLABELLED)
        return Supervision(nodes, pad_rows(labels, layout.nodes, UNLABELLED))

    validation = task.validation
    return {
        "features": pad_features(task.features, layout),
        "scaling": task.scaler and task.scaler(task.features),
        "train": supervision(task.train, sizes.train_nodes),
        "validation": None if validation is None else supervision(validation, validation.sum()),
    }
