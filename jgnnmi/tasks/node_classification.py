"""The default task: each node has one class, and a model answers with a logit for each class."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import scipy.special

from jgnnmi.metrics.posteriors import (
    KL_PAIRS,
    kl_divergence,
    neighbour_divergence,
    true_class_log_odds,
)
from jgnnmi.splits.split import Split, orig_edges
from jgnnmi.tasks.classification import Classification
from jgnnmi.tasks.nodes import NodeTask


class NodeClassification(Classification, NodeTask):
    """The task of a plain `Graph`. Its utility is accuracy, and its signal `log_odds`."""

    name, title = "node_classification", "node classification with one label a node"

    def diagnostics(self, split: Split, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The study's Section V: how each node's posterior moves with the query graph."""
        posteriors = {
            name: scipy.special.softmax(logits.astype(float), axis=1)
            for name, logits in outputs.items()
        }
        columns = {
            column: kl_divergence(posteriors[first], posteriors[second])
            for column, (first, second) in KL_PAIRS.items()
            if first in posteriors and second in posteriors
        }
        edges = orig_edges(self.graph, split)
        for name, posterior in posteriors.items():
            columns[f"js_{name}"] = neighbour_divergence(posterior, edges)
            columns[f"log_odds_{name}"] = true_class_log_odds(posterior, self.labels)
        return columns


@dataclasses.dataclass(frozen=True, eq=False)
class OneKindOfNode(NodeClassification):
    """In a heterogeneous graph, as one `Graph`. Its first `count` nodes are of the members' kind.

    The others have no label, and are in every training.
    """

    count: int

    edge_access = ("all_edges", "no_graph")

    def _with_context(self, seen: Split) -> Split:
        context = np.arange(self.graph.num_nodes) >= self.count
        return Split.induced(self.graph, seen.members | context)
