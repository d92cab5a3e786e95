"""Why a guarantee may not hold for a graph as it was given."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from jgnnmi.data.graph import Graph, declared_classes
from jgnnmi.data.schema import CLASS_FILTER, CLASSES, COLUMNS
from jgnnmi.errors import InputError, listed
from jgnnmi.methods.feature_scaler import INFER, Scaler
from jgnnmi.privacy.edges import largest_degree
from jgnnmi.privacy.guarantee import NODE, Guarantee

_MOST_NAMED = 6


def refuse_degree_features(graph: Graph, model: str, guarantee: Guarantee | None) -> None:
    if graph._features_from_edges and guarantee and guarantee.epsilon < math.inf:
        raise InputError(
            f"degree features are made of the edges without noise, so no epsilon of {model} would "
            "hold; give the graph features of its own, or use a model without privacy"
        )


def named_features(graph: Graph, mask: np.ndarray) -> str:
    names = graph.feature_names or [""] * len(mask)
    places = np.flatnonzero(mask).tolist()
    return listed([names[at] or f"feature {at}" for at in places], _MOST_NAMED)


def with_gaps(guarantee: Guarantee | None, graph: Graph, scaler: Scaler | None) -> Guarantee | None:
    """The guarantee, with each reason why it does not hold for training on this graph."""
    if guarantee is None or guarantee.epsilon == math.inf:
        return guarantee
    gaps = [*guarantee.gaps, *query_gaps(guarantee, graph)]
    if guarantee.unit == NODE and declared_classes(graph) is None:
        gaps.append(
            "The classes were inferred from private rows; declare them in a schema (--schema), or "
            "as the Graph's class_names."
        )
    if guarantee.unit == NODE and scaler and scaler.others == INFER:
        wanted = scaler.wanted(graph.features)
        gaps.append(
            f"The scales of {named_features(graph, wanted)} were inferred from private rows; "
            "declare their ranges in a schema (--schema)."
        )
    return dataclasses.replace(guarantee, gaps=tuple(dict.fromkeys(gaps)))


def query_gaps(guarantee: Guarantee, graph: Graph) -> Iterator[str]:
    """Those of the reasons that hold for a query too, which matches any label by name."""
    if (bound := guarantee.degree_bound) and largest_degree(graph.adjacency) > bound:
        yield (
            f"The graph is over the degree bound of {bound} and was cut to it, which no proof "
            "covers. Balanced weights hold on any graph: use votes_ndp, or --degree_rule=balanced "
            "with GAP or ProGAP. Or give a max_degree that no node can exceed."
        )
    if CLASS_FILTER in graph.inferred:
        yield (
            "Loading dropped small classes and isolated nodes, which reads private labels and "
            "edges; give the graph as tables or arrays instead."
        )
    inferred = [what for what in graph.inferred if what not in (CLASSES, CLASS_FILTER, COLUMNS)]
    if COLUMNS in graph.inferred and guarantee.unit == NODE:
        yield (
            "Loading inferred from private rows which column is which; give each table a header "
            "that names its id column."
        )
    if inferred and guarantee.unit == NODE:
        yield (
            f"Loading inferred {listed(inferred, _MOST_NAMED)} from private rows; give categories "
            "and ranges in a schema (--schema), and name in ignore_columns what is no feature."
        )
