"""For a caller of `fit` and `predict`: their inputs, made as the commands make them."""

import dataclasses
from typing import Any, NamedTuple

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
from jgnnmi.methods.training_jobs import Request, largest_sizes, training_jobs
from jgnnmi.options import whole
from jgnnmi.privacy.budget import RELEASE_DELTA, Budget
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.seeds import Randomness, Secret
from jgnnmi.splits.split import QueryGraph
from jgnnmi.tasks.protocol import TrainingData


class Prepared(NamedTuple):
    """One release: `fit(training)`, and `predict` of `first_query` with that fit's cache."""

    training: Training
    first_query: Query
    guarantee: Guarantee | None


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
    masks = [None if part is None else member_mask(graph, part) for part in (train, validation)]
    data = TrainingData(graph.features, graph.adjacency, graph.labels, *masks)  # type: ignore[arg-type]
    if not np.any(data.train):
        raise InputError("train holds no node")
    sizes = largest_sizes([data])
    budget = budget or Budget()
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
        randomness = Randomness.from_entropy()
    else:
        epsilon = str(guarantee and guarantee.budget)
        randomness = Randomness.seeded(whole(0, 2**63 - 1)("seed", seed), epsilon)
    request = Request(None, data, guarantee, randomness)
    (job,) = training_jobs(method, [request], lambda data: data, sizes, 1)
    return Prepared(*training_and_first_query(method, job.inputs | job.shared[0]), guarantee)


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
