"""The study's Section V for one target: how each node's posterior moves with the query graph."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.special

from jgnnmi.data.graph import Graph, node_ids
from jgnnmi.metrics.posteriors import kl_divergence, neighbour_divergence, true_class_log_odds
from jgnnmi.results.tables import KL_PAIRS, TARGET
from jgnnmi.splits.split import Split, orig_edges

Signals = dict[str, np.ndarray]


def node_signals(graph: Graph, split: Split, logits: Mapping[str, np.ndarray]) -> Signals:
    """`logits` are by query graph. The result is a column for each signal, a row a node."""
    posteriors = {
        name: scipy.special.softmax(z.astype(float), axis=1) for name, z in logits.items()
    }
    edges = orig_edges(graph, split)
    signals = {
        column: kl_divergence(posteriors[first], posteriors[second])
        for column, (first, second) in KL_PAIRS.items()
        if first in posteriors and second in posteriors
    }
    signals |= {f"js_{name}": neighbour_divergence(p, edges) for name, p in posteriors.items()}
    signals |= {
        f"log_odds_{name}": true_class_log_odds(p, graph.labels) for name, p in posteriors.items()
    }
    return {"member": split.members} | {k: v.astype(np.float32) for k, v in signals.items()}


def signal_tables(
    graph: Graph, targets: Iterable[tuple[Mapping[str, Any], Signals]]
) -> dict[str, pd.DataFrame]:
    """`node_signals`, a row a target and node, and `signals`, its summary for each side."""
    by_node, summary = [], []
    for row, signals in targets:
        names, members = {name: row[name] for name in TARGET}, signals["member"]
        values = {name: signals[name] for name in sorted(signals) if name != "member"}
        by_node.append(pd.DataFrame(names | {"node": node_ids(graph), "member": members} | values))
        for name, column in values.items():
            for side in (True, False):
                part = pd.Series(column[members == side], dtype=float)
                counts = {"nodes": part.count(), "left_out": part.isna().sum()}
                middle = {"mean": part.mean(), "median": part.dropna().median()}
                summary.append(names | {"signal": name, "member": side} | counts | middle)
    if not by_node:
        return {}
    return {"signals": pd.DataFrame(summary), "node_signals": pd.concat(by_node, ignore_index=True)}
