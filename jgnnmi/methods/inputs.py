"""For a caller of `fit` and `predict`: their inputs, made as the commands make them."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jgnnmi.data.graph import Graph, declared_classes
from jgnnmi.data.schema import CLASSES
from jgnnmi.data.tables.members import member_mask
from jgnnmi.errors import InputError
from jgnnmi.keys import as_key
from jgnnmi.methods.entry_points import training_and_first_query
from jgnnmi.methods.guarantee_gaps import query_gaps, refuse_degree_features, with_gaps
from jgnnmi.methods.known_labels import labels_of
from jgnnmi.methods.protocol import Method, Query, Training
from jgnnmi.methods.trained_model import Querier
from jgnnmi.methods.training_jobs import PlacedGraph, Request, largest_sizes, training_jobs
from jgnnmi.nn.graphs import pad_rows, with_edge_room
from jgnnmi.options import whole
from jgnnmi.privacy.budget import RELEASE_DELTA, Budget, Sizes
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.seeds import Randomness, Secret
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks.protocol import TrainingData


class Prepared(NamedTuple):
    """One release: `fit(training)`, and `predict` of `first_query` with that fit's cache."""

    training: Training
    first_query: Query
    guarantee: Guarantee | None


class Stacked(NamedTuple):
    """Several releases. `in_axes` is that of `jax.vmap` for `training` and `first_query`."""

    training: Training
    first_query: Query
    guarantees: tuple[Guarantee | None, ...]
    in_axes: tuple[Any, Any]


class _Wanted(NamedTuple):
    train: Any
    validation: Any
    budget: Budget | None
    seed: int | None


def prepare_training(
    method: Method,
    graph: Graph,
    train: Any,
    validation: Any = None,
    *,
    budget: Budget | None = None,
    seed: int | None = None,
) -> Prepared:
    """Chooses the noise, bounds or perturbs the edges as it is accounted, and draws the keys.

    Logits then end with one padding row. Features are not scaled. For a program that is exported
    to another platform, call it under `use_kernels("off")`.

    Args:
        method: With its `classes`.
        graph: All that the training sees.
        train: The nodes whose labels it is trained on: ids or a Boolean mask. At node level they
            must be chosen without reading the data.
        validation: Likewise, those by which a method may choose its best epoch.
        budget: For a private method; by default the published one.
        seed: Makes the run repeatable, and so not for release. Without it, the noise comes from
            the system's entropy, and the default delta is a release's.
    """
    return _prepared(method, graph, [_Wanted(train, validation, budget, seed)])[0]


def prepare_trainings(
    method: Method,
    graph: Graph,
    train: Any,
    validation: Any = None,
    *,
    budgets: Budget | Sequence[Budget] | None = None,
    seeds: int | Sequence[int] | None = None,
) -> Stacked:
    """As `prepare_training`, for several runs in one `jax.vmap`, with one copy of the graph.

    Each argument after the graph is one value for all runs, or has an entry for each: `train` and
    `validation` are then Boolean masks with a row a run. Smaller splits are padded, and every
    run's noise is chosen for the largest. A run whose guarantee cuts or flips edges has its own.
    Runs with the same seed and epsilon share their noise, so their guarantees do not compose.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3))
        >>> method, train = jgnnmi.methods.EdgePrivateGAP(classes=3), np.arange(200) < [[90], [150]]
        >>> runs = prepare_trainings(method, graph, train, budgets=[Budget(1), Budget(4)])
        >>> fit_each = jax.vmap(method.fit, in_axes=runs.in_axes[:1])
        >>> jax.eval_shape(fit_each, runs.training).cache.shape  # runs, hops, nodes and width
        (2, 3, 201, 16)
    """
    columns = [list(masks) if np.ndim(masks) == 2 else [masks] for masks in (train, validation)]
    columns += [list(each) if np.ndim(each) else [each] for each in (budgets, seeds)]  # type: ignore[arg-type]
    lengths = set(map(len, columns))
    if 0 in lengths or len(lengths - {1}) > 1:
        raise InputError("train, validation, budgets and seeds need one value, or one for each run")
    rows = zip(*(column * (max(lengths) // len(column)) for column in columns), strict=True)
    runs = _prepared(method, graph, [_Wanted(*row) for row in rows])
    if len({jax.tree.structure(run[:2]) for run in runs}) > 1:
        raise InputError("these runs' mechanisms differ in more than their noise")

    def is_shared(first: Any, *others: Any) -> bool:
        return bool(others) and all(other is first for other in others)

    def stacked(*leaves: Any) -> Any:
        return leaves[0] if is_shared(*leaves) else jnp.stack(leaves)

    pairs = [run[:2] for run in runs]
    in_axes = jax.tree.map(lambda *leaves: None if is_shared(*leaves) else 0, *pairs)
    training, query = jax.tree.map(stacked, *pairs)
    return Stacked(training, query, tuple(run.guarantee for run in runs), in_axes)


def _prepared(method: Method, graph: Graph, wanted: list[_Wanted]) -> list[Prepared]:
    datasets = [_data(graph, each) for each in wanted]
    sizes = largest_sizes(datasets)
    requests = [
        _request(method, graph, data, sizes, each)
        for data, each in zip(datasets, wanted, strict=True)
    ]
    jobs = training_jobs(method, requests, lambda data: data, sizes, 1, PlacedGraph(graph))
    parts = _in_one_shape([job.inputs | job.shared[0] for job in jobs])
    return [
        Prepared(*training_and_first_query(method, own), request.guarantee)
        for own, request in zip(parts, requests, strict=True)
    ]


def _data(graph: Graph, wanted: _Wanted) -> TrainingData:
    masks = [None if part is None else member_mask(graph, part) for part in wanted[:2]]
    if not np.any(masks[0]):
        raise InputError("train holds no node")
    return TrainingData(graph.features, graph.adjacency, graph.labels, *masks)  # type: ignore[arg-type]


def _request(
    method: Method, graph: Graph, data: TrainingData, sizes: Sizes, wanted: _Wanted
) -> Request[None]:
    budget, seed = wanted.budget or Budget(), wanted.seed
    if seed is None and budget.delta is None:
        budget = dataclasses.replace(budget, delta=RELEASE_DELTA)
    guarantee = with_gaps(method.guarantee(budget, sizes), graph, None)
    refuse_degree_features(graph, type(method).__name__, guarantee)
    # At node level, the weights' shape must not show whether any node has the last class.
    declared = declared_classes(graph) if guarantee and guarantee.unit == NODE else None
    if method.classes < (classes := max(graph.num_classes, len(declared or ()))):
        raise InputError(f"give the method classes={classes}, or more")
    guarantee = guarantee and dataclasses.replace(guarantee, secret_noise=seed is None)
    if seed is None:
        return Request(None, data, guarantee, Randomness.from_entropy())
    identity = whole(0, 2**63 - 1)("seed", seed), str(guarantee and guarantee.budget)
    return Request(None, data, guarantee, Randomness.seeded(*identity))


def _in_one_shape(runs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Pads what `training_jobs` leaves at each run's own size: validation nodes, noisy edges."""
    most_edges = max(len(run["edges"].senders) for run in runs)
    most_held_out = max(len(run["validation"].nodes) if run["validation"] else 0 for run in runs)

    def padded(run: dict[str, Any]) -> dict[str, Any]:
        edges, held_out, spare = run["edges"], run["validation"], len(run["train"].labels) - 1
        if len(edges.senders) < most_edges:
            edges = with_edge_room(edges, most_edges)
        if held_out:
            held_out = held_out._replace(
                nodes=pad_rows(np.asarray(held_out.nodes), most_held_out, spare)
            )
        return run | {"edges": edges, "validation": held_out}

    return list(map(padded, runs))


def prepare_query(
    method: Method,
    graph: Graph,
    guarantee: Guarantee | None,
    *,
    known_labels: Any = None,
) -> Query:
    """A later query, with noise from the system's entropy. Logits end with one padding row.

    Each is a further release, which the caller must count: see `Guarantee.after_queries`.
    A method that `reads_labels` needs `known_labels`: `"all"`, or the ids or the mask of the nodes
    whose labels it may read. The graph's classes must be numbered as in training.
    """
    if method.reads_labels and guarantee and guarantee.unit == NODE and CLASSES in graph.inferred:
        raise InputError(
            f"the classes of {graph.name} were inferred, so one node could renumber every vote; "
            "declare them in a schema"
        )
    known = labels_of(graph, known_labels, method.classes, None) if method.reads_labels else None
    return query_with(method, graph, guarantee, known)


def query_with(method: Method, graph: Graph, guarantee: Guarantee | None, known: Any) -> Query:
    refuse_degree_features(graph, type(method).__name__, guarantee)
    if guarantee and guarantee.end_to_end and (gaps := list(query_gaps(guarantee, graph))):
        raise InputError(f"the guarantee would not hold for {graph.name}. {' '.join(gaps)}")
    secret, edges = Secret.from_entropy(), QueryGraph(graph.adjacency)
    job = Querier(graph).job(None, method, None, guarantee, edges, secret, known)
    query = job.inputs
    return query._replace(
        secret_key=as_key(query.secret_key), graph=query.graph._replace(nodes=job.shared[1])
    )
