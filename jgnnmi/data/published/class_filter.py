"""The GAP paper's preparation of its graphs."""

import dataclasses

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph
from jgnnmi.data.notes import with_notes
from jgnnmi.data.parts import Parts
from jgnnmi.data.schema import CLASS_FILTER
from jgnnmi.errors import InputError


def keep_large_classes(graph: Graph, minimum: int, private: bool = False) -> Graph:
    """The graph induced by classes of at least `minimum` nodes, less its isolated nodes."""
    sizes = np.bincount(graph.labels[graph.labels != UNLABELLED], minlength=2)
    classes = np.flatnonzero(sizes >= minimum)
    edges = graph.edges[np.isin(graph.labels, classes)[graph.edges].all(axis=1)]
    if len(classes) < 2 or not len(edges):
        raise InputError(
            f"{graph.name} has no two connected classes of {minimum:,} nodes or more; its second "
            f"largest has {np.sort(sizes)[-2]:,}, so lower min_class_size"
        )
    kept = np.bincount(edges.ravel(), minlength=graph.num_nodes) > 0
    names = graph.class_names
    filtered = dataclasses.replace(
        graph,
        features=graph.features[np.flatnonzero(kept)],
        labels=np.searchsorted(classes, graph.labels[kept]),
        class_names=names and [names[label] for label in classes.tolist()],
        ids=None if graph.ids is None else graph.ids[kept],
        inferred=(*graph.inferred, CLASS_FILTER) if private else graph.inferred,
        parts=graph.parts and Parts(*(mask[kept] for mask in graph.parts)),
        arcs=None,
        edges=(np.cumsum(kept, dtype=np.int32) - 1)[edges],
    )
    dropped = (
        f"{np.sum(~kept):,} nodes were dropped: those without a label, those in classes under "
        f"{minimum:,} nodes, and those then isolated"
    )
    return with_notes(filtered, *(note for note in graph.notes if "no label" not in note), dropped)
