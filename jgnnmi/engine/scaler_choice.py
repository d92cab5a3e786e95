"""Which of a graph's columns a model scales, and from what."""

import dataclasses

from jgnnmi.data.graph import Features, Graph, declared_ranges, is_published
from jgnnmi.engine.configs import FeatureScaling
from jgnnmi.engine.notes import Notes
from jgnnmi.methods.feature_scaler import INFER, KEEP, SQUASH, Scaler, scaled
from jgnnmi.methods.guarantee_gaps import named_features


def scaler_for(
    graph: Graph,
    config: FeatureScaling,
    by_default: bool = True,
    hides_nodes: bool = False,
    release: bool = False,
) -> Scaler | None:
    """How a model scales its features, if at all. By default a published set is not scaled."""
    usual = by_default and not is_published(graph)
    if not {"auto": usual, "on": True, "off": False}[config.feature_scaling]:
        return None
    scaler = Scaler(declared_ranges(graph), INFER)
    if not hides_nodes:
        return scaler
    # Statistics of the rows would void a node-level guarantee, so a release never takes them.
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
        notes.tell(f"the models scale {named_features(graph, wanted)}; see feature_scaling")
    else:
        notes.warn(
            f"a node-level release takes no scale from private rows, so it may learn little from "
            f"{named_features(graph, wanted)}; declare ranges in a schema (--schema)"
        )
