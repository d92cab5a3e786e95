"""The labels that a query may read, as its user names them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph, class_names
from jgnnmi.data.schema import CLASS_FILTER
from jgnnmi.data.tables.members import member_mask
from jgnnmi.errors import InputError

ALL = "all"


def labels_of(graph: Graph, nodes: Any, classes: int, names: Sequence[str] | None) -> np.ndarray:
    """A class of the model's for each of the nodes, and -1 for the others.

    Args:
        graph: Gives the labels.
        nodes: `all`, or as for `member_mask`.
        classes: How many the model has.
        names: Theirs, by which the graph's are matched. Without them, the numbers must agree.
    """
    if nodes is None:
        raise InputError(
            "this model's queries read the neighbours' labels; say which are known with "
            f"known_labels: {ALL}, or the nodes' ids"
        )
    everyone = isinstance(nodes, str) and nodes.casefold() == ALL
    labels = (
        graph.labels if everyone else np.where(member_mask(graph, nodes), graph.labels, UNLABELLED)
    )
    if (labels == UNLABELLED).all():
        raise InputError(f"no known node of {graph.name} has a label, so nobody can vote")
    own = class_names(graph)
    if CLASS_FILTER in graph.inferred and not graph.class_names and len(own) != classes:
        raise InputError(
            f"loading renumbered the {len(own)} classes that it kept of {graph.name}, so they "
            f"cannot be matched to the model's {classes}"
        )
    places = {name: at for at, name in enumerate(own[:classes] if names is None else names)}
    folded = {name.casefold(): at for name, at in places.items()}
    if len(folded) < len(places):  # their case tells the model's classes apart
        folded = {}
    matched = np.array([places.get(n, folded.get(n.casefold(), UNLABELLED)) for n in own])
    for label in np.intersect1d(labels, np.flatnonzero(matched == UNLABELLED))[:1]:
        raise InputError(
            f"{graph.name} has the known label {own[label]!r}, and the model's classes are "
            f"{', '.join(places)}"
        )
    return np.where(labels == UNLABELLED, UNLABELLED, matched[labels])
