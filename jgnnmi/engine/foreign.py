"""Models from any framework, as an attacker sees them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from jgnnmi.attacks.protocol import Outputs, Shadow
from jgnnmi.data.alignment import Order, ranks_by_id
from jgnnmi.data.graph import Features, Graph, is_path
from jgnnmi.data.outputs import as_logits, as_numbers
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.methods.functions import Predict
from jgnnmi.methods.querying import checked_mask
from jgnnmi.splits.split import QueryGraph


class ForeignModels:
    def __init__(self, graph: Graph, notes: Notes, order: Order) -> None:
        self._graph, self._notes, self._order = graph, notes, order

    def outputs(self, model: Predict | Any, query: QueryGraph, what: str) -> Outputs:
        """`model` is a function, or else its outputs on `query`."""
        order = self._order
        if not callable(model):
            return Outputs(query, self._logits(model, what, order))
        as_asked = order._replace(rows="table")

        def ask(graphs: Sequence[QueryGraph]) -> Iterator[np.ndarray]:
            for graph in graphs:
                features = self._features.copy()
                if graph.kept_features is not None:
                    features *= checked_mask(graph.kept_features, self._graph)
                answer = model(features, _edge_index(graph.adjacency))
                # Text from a function is no path.
                yield self._logits([answer] if is_path(answer) else answer, what, as_asked)

        return Outputs(query, next(ask([query])), ask)

    def saved_shadows(
        self, logits: Any, members: Any, query_of: Callable[[np.ndarray], QueryGraph]
    ) -> list[Shadow]:
        if logits is None or members is None:
            raise InputError("give shadow_logits and shadow_members together")
        logits, members = as_numbers(logits, "shadow_logits"), as_numbers(members, "shadow_members")
        nodes = self._graph.num_nodes
        if logits.ndim != 3 or members.shape != (len(logits), nodes) or len(logits) < 2:
            raise InputError(
                f"shadow_logits must have shape (shadows, {nodes}, {self._graph.num_classes}) and "
                f"shadow_members (shadows, {nodes}), with two shadows or more; they have "
                f"{logits.shape} and {members.shape}"
            )
        if not np.isin(members, (0, 1)).all() or (members == members[0]).all():
            raise InputError("shadow_members must be masks of 0 and 1, and not all the same one")
        if self._order.rows == "id":
            members = members[:, ranks_by_id(self._graph)]
        return [
            Shadow(self.outputs(each, query_of(mask), f"shadow {index}'s output"), mask)
            for index, (each, mask) in enumerate(zip(logits, members.astype(bool), strict=True))
        ]

    @functools.cached_property
    def _features(self) -> np.ndarray:
        return _dense(self._graph.features)

    def _logits(self, given: Any, what: str, order: Order) -> np.ndarray:
        logits, were_probabilities = as_logits(self._graph, given, what, order)
        if were_probabilities:
            self._notes.tell(
                "outputs whose rows sum to 1 were read as probabilities; rounding them hides some "
                "leakage, so give logits if you can"
            )
        return logits


def _dense(features: Features) -> np.ndarray:
    return features.copy() if isinstance(features, np.ndarray) else features.toarray()


def _edge_index(adjacency: scipy.sparse.csr_array) -> np.ndarray:
    return np.array(adjacency.nonzero(), np.int64)
