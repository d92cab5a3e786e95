"""Reads the answers of models from any framework."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jgnnmi.adapters.user_functions import are_alike, asked, with_pairs
from jgnnmi.attacks.protocol import Outputs, Shadow
from jgnnmi.data.answers import LABELS, PROBABILITIES, Form
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import is_path
from jgnnmi.data.tables.alignment import Order, ranks_by_id
from jgnnmi.defences.outputs import LabelOnly, Rounding, TopK
from jgnnmi.defences.protocol import Combined, Defence
from jgnnmi.engine.notes import Notes
from jgnnmi.errors import InputError
from jgnnmi.methods.functions import Predict
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.tasks import Task

_DRAWS = 64  # answers of a random model, whose mean has an eighth of one answer's noise


def withholding(form: Form | None, notes: Notes) -> Defence:
    """The defence that turns logits into answers of this form, so that shadows answer alike."""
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


class AnswerReader:
    """Turns a user's model, or its saved outputs, into the `Outputs` that attacks read.

    Attributes:
        form: That of the first answer read, which is the audited model's.
        draws: The answers whose mean is taken: several if the audited model answers at random.
    """

    def __init__(self, task: Task, order: Order) -> None:
        self._task, self._graph, self._order = task, task.graph, order
        self.form: Form | None = None
        self.draws = 1

    def outputs(self, model: Predict | Any, query: QueryGraph, what: str) -> Outputs:
        """`model` is a function, or else its outputs on `query`."""
        shown = query.shown or query
        if not callable(model):
            return Outputs(shown, self._logits(model, what, self._order, None))
        as_asked = self._order._replace(rows="table")

        def draw(graph: QueryGraph) -> np.ndarray:
            return self._logits(self.answer(model, graph), what, as_asked, self.form)

        def ask(graphs: Sequence[QueryGraph]) -> Iterator[np.ndarray]:
            return (np.mean([draw(g) for _ in range(self.draws)], axis=0) for g in graphs)

        first = draw(query)
        if are_alike(first, draw(query)):
            return Outputs(shown, first, ask)
        self.draws = _DRAWS
        return Outputs(shown, next(ask([query])), ask)

    def answer(self, model: Callable[..., Any], graph: QueryGraph) -> Any:
        answer = asked(with_pairs(model, self._task), self._graph, graph)
        return [answer] if is_path(answer) else answer  # text from a function is no path

    def query_of(self, members: np.ndarray, edge_access: str) -> QueryGraph:
        return self._task.query(Split.induced(self._task.examples, members), edge_access)

    def given_shadows(self, logits: Any, members: Any, edge_access: str) -> list[Shadow]:
        if logits is None and members is None:
            return []
        if logits is None or members is None:
            raise InputError("give shadow_logits and shadow_members together")
        logits, members = as_numbers(logits, "shadow_logits"), as_numbers(members, "shadow_members")
        nodes, rows = self._task.examples.num_nodes, self._graph.num_nodes
        if logits.ndim not in (2, 3) or members.shape != (len(logits), nodes) or len(logits) < 2:
            raise InputError(
                f"shadow_logits must have shape (shadows, {rows}, {self._task.width or 'width'}) "
                f"and shadow_members (shadows, {nodes}), with two shadows or more; they "
                f"have {logits.shape} and {members.shape}"
            )
        if not np.isin(members, (0, 1)).all() or (members == members[0]).all():
            raise InputError("shadow_members must be masks of 0 and 1, and not all the same one")
        if self._order.rows == "id":
            members = members[:, ranks_by_id(self._graph)]
        return [
            Shadow(
                self.outputs(each, self.query_of(mask, edge_access), f"shadow {index}'s output"),
                mask,
            )
            for index, (each, mask) in enumerate(zip(logits, members.astype(bool), strict=True))
        ]

    def _logits(self, given: Any, what: str, order: Order, form: Form | None) -> np.ndarray:
        # Only the audited model's form was declared.
        order = order._replace(outputs=None) if self.form and not form else order
        logits, form = self._task.read(given, what, order, form)
        self.form = self.form or form
        return logits
