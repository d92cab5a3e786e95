"""What a training may take from the data, and what a guarantee loses where it takes more."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from jgnnmi.data.catalog import is_named
from jgnnmi.data.graph import Features, Graph, declared_classes, declared_ranges
from jgnnmi.data.schema import CLASS_FILTER, CLASSES, COLUMNS
from jgnnmi.experiments.planning import Notes, Variant
from jgnnmi.experiments.settings import FeatureScaling
from jgnnmi.methods.scaling import INFER, KEEP, SQUASH, Scaler, scaled
from jgnnmi.options import Own
from jgnnmi.privacy.edges import largest_degree
from jgnnmi.privacy.guarantee import NODE, Guarantee

_MOST_NAMED = 6


def scaler_for(
    graph: Graph, config: FeatureScaling, variant: Variant | None = None, release: bool = False
) -> Scaler | None:
    """A named set keeps the papers' features, and a user's module may expect its own."""
    as_given = is_named(graph) or isinstance(variant and variant.model, Own)
    if {"auto": as_given, "on": False, "off": True}[config.feature_scaling]:
        return None
    scaler = Scaler(declared_ranges(graph), INFER)
    if not (variant and any(g and g.unit == NODE for g in variant.guarantees)):
        return scaler
    # Reading rows costs a node-level model its guarantee, which only an experiment can spare.
    others = SQUASH if release else INFER if scaler.wanted(graph.features).any() else KEEP
    return dataclasses.replace(scaler, others=others)


def attackers_features(graph: Graph, config: FeatureScaling) -> Features:
    """An attacker has every row, so it scales by them all."""
    scaler = scaler_for(graph, config)
    return scaled(graph.features, scaler(graph.features) if scaler else None)


def note_scaling(graph: Graph, scaler: Scaler | None, notes: Notes) -> None:
    if scaler is None or not (wanted := scaler.wanted(graph.features)).any():
        return
    if scaler.others == INFER:
        notes.tell(f"the models scale {_named(graph, wanted)}; see feature_scaling")
    else:
        notes.warn(
            f"a node-level release takes no scale from private rows, so it may learn little from "
            f"{_named(graph, wanted)}; declare ranges in a schema (--schema)"
        )


def _named(graph: Graph, mask: np.ndarray) -> str:
    names = graph.feature_names or [""] * len(mask)
    return _listed([names[at] or f"feature {at}" for at in np.flatnonzero(mask).tolist()])


def for_graph(guarantee: Guarantee | None, graph: Graph, scaler: Scaler | None) -> Guarantee | None:
    """The guarantee, with each reason why it does not hold for training on this graph."""
    if guarantee is None or guarantee.epsilon == math.inf:
        return guarantee
    gaps = list(query_gaps(guarantee, graph))
    if guarantee.unit == NODE and declared_classes(graph) is None:
        gaps.append(
            "The classes were inferred from private rows; declare them in a schema (--schema), or "
            "as the Graph's class_names."
        )
    if guarantee.unit == NODE and scaler and scaler.others == INFER:
        wanted = scaler.wanted(graph.features)
        gaps.append(
            f"The scales of {_named(graph, wanted)} were inferred from private rows; "
            "declare their ranges in a schema (--schema)."
        )
    return dataclasses.replace(guarantee, gaps=tuple(gaps))


def query_gaps(guarantee: Guarantee, graph: Graph) -> Iterator[str]:
    """Those of the reasons that hold for a query too, which reads no label."""
    if (bound := guarantee.degree_bound) and largest_degree(graph.adjacency) > bound:
        yield (
            f"The graph is over the degree bound of {bound} and was cut to it, which no proof "
            "covers; give a max_degree that no node can exceed, or use a method that reads no edge."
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
            f"Loading inferred {_listed(inferred)} from private rows; give categories and ranges "
            "in a schema (--schema), and name in ignore_columns what is no feature."
        )


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more:,} more" * (more > 0)
