"""Models from any framework, as an attacker sees them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import Outputs, Shadow
from jgnnmi.data.answers import LABELS, PROBABILITIES, Form
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import Graph, as_dense, is_path
from jgnnmi.data.label_sets import LabelSets
from jgnnmi.data.tables.alignment import Order, ranks_by_id
from jgnnmi.data.tables.outputs import as_logits, as_node_rows
from jgnnmi.defences.outputs import LabelOnly, Rounding, TopK
from jgnnmi.defences.protocol import Combined, Defence
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.methods.calling import are_alike, called
from jgnnmi.methods.functions import Predict
from jgnnmi.methods.querying import checked_mask
from jgnnmi.splits.split import QueryGraph

_DRAWS = 64  # answers of a random model, whose mean has an eighth of one answer's noise


def withholding(form: Form | None, notes: Notes) -> Defence:
    """What makes any model's answers tell as little as these, so that the shadows' do."""
    defence: Defence = Combined()
    if form is None:
        return defence
    more = "whoever sees the model's logits learns more"
    if form.kind == LABELS:
        notes.understate(f"the outputs are classes alone, and {more}")
        return LabelOnly()
    if form.told:
        notes.understate(f"the outputs were read as the top {form.told} probabilities, and {more}")
        defence += TopK(form.told)
    if form.places:
        notes.understate(
            f"the outputs were read as probabilities rounded to {10**-form.places}, and {more}"
        )
        defence += Rounding(form.places)
    if form.kind == PROBABILITIES and not defence.parts:
        notes.tell(
            "the outputs were read as probabilities; rounding them hides some leakage, so give "
            "logits if you can"
        )
    return defence


class ForeignModels:
    """Reads their answers.

    Attributes:
        form: That of the first answer read, which is the audited model's.
        draws: The answers whose mean is taken: several if the audited model answers at random.
    """

    def __init__(self, graph: Graph, order: Order, label_sets: LabelSets | None = None) -> None:
        self._graph, self._order, self.label_sets = graph, order, label_sets
        self.form: Form | None = None
        self.draws = 1

    def outputs(self, model: Predict | Any, query: QueryGraph, what: str) -> Outputs:
        """`model` is a function, or else its outputs on `query`."""
        if not callable(model):
            return Outputs(query, self._logits(model, what, self._order, None))
        as_asked = self._order._replace(rows="table")

        def draw(graph: QueryGraph) -> np.ndarray:
            return self._logits(self.answer(model, graph), what, as_asked, self.form)

        def ask(graphs: Sequence[QueryGraph]) -> Iterator[np.ndarray]:
            return (np.mean([draw(g) for _ in range(self.draws)], axis=0) for g in graphs)

        first = draw(query)
        if are_alike(first, draw(query)):
            return Outputs(query, first, ask)
        self.draws = _DRAWS
        return Outputs(query, next(ask([query])), ask)

    def answer(self, model: Callable[..., Any], graph: QueryGraph) -> Any:
        features, edges = self._features.copy(), np.array(graph.adjacency.nonzero(), np.int64)
        if graph.kept_features is not None:
            features *= checked_mask(graph.kept_features, self._graph)
        answer = called(model, self._graph, np.arange(len(features)), features, edges)
        return [answer] if is_path(answer) else answer  # text from a function is no path

    def saved_shadows(
        self, logits: Any, members: Any, query_of: Callable[[np.ndarray], QueryGraph]
    ) -> list[Shadow]:
        if logits is None or members is None:
            raise InputError("give shadow_logits and shadow_members together")
        logits, members = as_numbers(logits, "shadow_logits"), as_numbers(members, "shadow_members")
        nodes = self._graph.num_nodes
        if logits.ndim not in (2, 3) or members.shape != (len(logits), nodes) or len(logits) < 2:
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
        return as_dense(self._graph.features)

    def _logits(self, given: Any, what: str, order: Order, form: Form | None) -> np.ndarray:
        if self.label_sets:
            values, _ = as_node_rows(self._graph, given, what, order, self.label_sets.names)
            return self.label_sets.as_two_logits(values)
        # Only the audited model's form was declared.
        order = order._replace(outputs=None) if self.form and not form else order
        logits, form = as_logits(self._graph, given, what, order, form)
        self.form = self.form or form
        return logits
