"""An audited model that answers with a row for each node or graph."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.adapters.fresh_weights import is_module
from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.adapters.pyg_model import DataModel, as_function
from jgnnmi.attacks.protocol import QUERIES, Outputs, limited
from jgnnmi.data.answers import MULTI_LABEL
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import UNLABELLED, Graph, fingerprint, is_path
from jgnnmi.data.tables.members import member_mask
from jgnnmi.data.tables.outputs import as_node_rows
from jgnnmi.engine.internals import of_module
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.targets import answer
from jgnnmi.errors import InputError
from jgnnmi.methods.feature_scaler import with_scaling
from jgnnmi.methods.trained_model import Querier, TrainedModel
from jgnnmi.metrics.accuracy import NO_ACCURACY
from jgnnmi.results.column_match import in_models_terms
from jgnnmi.results.ledger import TrainingRecord, default_private_file, read_ledger
from jgnnmi.results.models import DESCRIPTION, SavedModel, open_model
from jgnnmi.splits.split import QueryGraph
from jgnnmi.supplied.answers import AnswerReader, withholding
from jgnnmi.supplied.base import Supplied, order_of
from jgnnmi.supplied.config import AuditConfig
from jgnnmi.supplied.links import SuppliedLinks, edge_mask
from jgnnmi.supplied.members import groups_of, of_unknown_class
from jgnnmi.supplied.misalignment import class_doubts
from jgnnmi.supplied.opened import Opened, opened
from jgnnmi.tasks import Classification, MultiLabel, NodeClassification, Task
from jgnnmi.tasks.protocol import anonymous_examples


def supplied_model(
    graph: Any,
    members: Any,
    model: Any,
    config: AuditConfig,
    validation: Any,
    label_sets: Any,
    call: Call | None,
) -> Supplied:
    """The arguments are `audit`'s own."""
    notes = Notes()
    data = opened(
        graph, members, validation, config.task, config.member_type, order_of(config, notes)
    )
    data = data if data.label_sets is not None else data._replace(label_sets=label_sets)
    kind = SuppliedModel if data.task.has_labels else SuppliedLinks
    return kind(data, model, config, call, notes)


class SuppliedModel(Supplied):
    def _open(self, data: Opened, model: Any) -> None:
        task, _, members, validation, label_sets = data
        graph, training = self._open_if_saved(task, model, members)
        if training and members is None:
            members = training.members
            validation = training.validation if validation is None else validation
        self.groups = groups_of(graph, members, validation, self._order)
        if training and not np.array_equal(self.groups.members, training.members):
            self.notes.doubt("the members are not those that the private file has; leave them out")

        # The task, and the model's outputs.
        unknown = np.zeros(graph.num_nodes, bool)
        if label_sets is not None or self.config.outputs == MULTI_LABEL:
            task.refuse_unless(NodeClassification, "multi-label")
            self._read_multi_label(graph, model, label_sets)
        elif isinstance(task, Classification):
            unknown = of_unknown_class(graph, self.groups, self.notes)
            self._read_classifier(dataclasses.replace(task, graph=graph), model, unknown)
        else:
            task.check()
            self._read(task, self._checked(as_function(model, {1}, self._holder, self._call)))
        self.withheld = withholding(self.reader.form, self.notes)
        if (self.task.examples.labels[self.groups.non_members] == UNLABELLED).all():
            self._predict_labels()

        # The nodes that are scored.
        self.scored = self.task.without_labels(unknown)
        self._check_members()
        if self.groups.validation is not None:
            self.scored = self.scored.without_labels(self.groups.validation)
            self.notes.tell(
                f"the {self.groups.validation.sum():,} validation nodes are neither members nor "
                "non-members, and are held out in every shadow too"
            )

    def _open_if_saved(
        self, task: Task, model: Any, members: Any
    ) -> tuple[Graph, TrainingRecord | None]:
        """The graph in a saved model's terms, and its training if that was on this graph."""
        if not (is_path(model) and (Path(model).expanduser() / DESCRIPTION).exists()):
            return task.graph, None
        task.refuse_unless(NodeClassification, "a saved model")
        folder = Path(model).expanduser().resolve()
        file = Path(self.config.private_file or default_private_file(folder)).expanduser()
        self.saved, digest = open_model(folder, getattr(self.config.models, "instance", None), file)
        graph = in_models_terms(self.saved, task.graph, self.notes.warn)
        training = read_ledger(file, digest).training if file.exists() else None
        if training is None and members is None:
            raise InputError(
                f"{file} is missing, or from a release that kept no split; give the members"
            )
        self.setting = training.setting if training else self.setting
        if training and training.graph != fingerprint(graph):
            other = f"{graph.name} is not the graph that the model was trained on, in its order"
            if members is None:
                raise InputError(other)
            self.notes.warn(f"{other}, so the members cannot be checked")
            return graph, None
        return graph, training

    def _read_classifier(self, task: Classification, model: Any, unknown: np.ndarray) -> None:
        known = task.without_labels(unknown)
        model = self._checked(
            as_function(model, {task.width, known.width}, self._holder, self._call)
        )
        task.check()
        try:
            self._read(task, model)
        except InputError:
            if not unknown.any():
                raise
            self._read(known, model)  # it need have no column for the class that means "unknown"
        facts = known.labels, self.groups.members, self.outputs.logits
        for doubt in class_doubts(self.task.graph, *facts):
            self.notes.doubt(doubt)

    def _read_multi_label(self, graph: Graph, model: Any, given: Any) -> None:
        if self.config.models or self.config.defences or self.saved:
            raise InputError("the built-in models and the defences take one label a node")
        names = None
        if is_path(given) or isinstance(given, pd.DataFrame):
            filled = given if is_path(given) else given.fillna(UNLABELLED)
            given, names = as_node_rows(graph, filled, "label_sets", self._order)
        widths = np.shape(given)[1:2]
        model = self._checked(as_function(model, widths, self._holder, self._call))
        if given is None:  # no label is known, and the outputs show how many there are
            given = np.full(self._shape_of_answer(graph, model), UNLABELLED)
        self._read(MultiLabel(graph, as_numbers(given, "label_sets"), names), model)
        self.notes.understate(
            "a node's labels are attacked together, by their mean loss, and one alone may leak more"
        )

    def _shape_of_answer(self, graph: Graph, model: Any) -> tuple[int, ...]:
        order = self._order
        if callable(model):
            reader = AnswerReader(NodeClassification(graph), order)
            model = reader.answer(model, reader.query_of(self.groups.members, self.edge_access))
            order = order._replace(rows="table")
        return as_node_rows(graph, model, "the model's output", order)[0].shape

    def _read(self, task: Any, model: Any) -> None:
        if self.saved:
            self._ask_about(task)
            self.outputs = self._saved_outputs(self.saved, self.query)
            return
        super()._read(task, model)
        if isinstance(model, DataModel) and is_module(model.given):
            inside = of_module(model, task.graph, lambda: limited(self.outputs, QUERIES))
            self.outputs = dataclasses.replace(self.outputs, internals=inside)
        whole = QueryGraph(task.graph.adjacency)
        if isinstance(model, DataModel) and self.reader.answer(model.keeps_its_graph, whole):
            kept = "the model keeps a graph of its own, and ignores the edges of a query"
            if self.edge_access != "all_edges":
                raise InputError(f"{kept}; have it read those, or leave edge_access at all_edges")
            self.notes.understate(f"{kept}, and whoever can query it on other edges learns more")
            self.outputs = dataclasses.replace(self.outputs, ask=None, internals=None)

    def _saved_outputs(self, saved: SavedModel, query: QueryGraph) -> Outputs:
        if saved.guarantee:
            self.notes.tell("the audit's queries are in no ledger, so keep its results private")
        known = np.where(self.groups.members, self.task.labels, UNLABELLED)
        model = TrainedModel(
            Querier(self.task.graph),
            saved.method,
            with_scaling(saved.weights, saved.scaling),
            saved.guarantee,
            (self.config.seed, "audited"),
            known=known if saved.method.reads_labels else None,
        )
        if not (outputs := answer(model, query)):
            raise InputError("the saved model's outputs overflow on this graph")
        return outputs

    def _predict_labels(self) -> None:
        """For all nodes. If members kept true labels, each wrong answer would mark a member."""
        task, logits, members = self.task, self.outputs.logits, self.groups.members
        has_labels = (task.examples.labels[members] != UNLABELLED).any()
        self.figures = NO_ACCURACY | {
            "train_acc": task.utility(logits, members) if has_labels else math.nan,
            "target_at_chance": bool(has_labels and task.is_at_chance(logits, members)),
        }
        self.task = task.with_labels(task.predicted(logits))
        self.notes.understate(
            "the non-members' true labels are not known, so the attacks and the shadows use the "
            "predicted ones for every node, and an attacker with the true ones does better"
        )


def example_mask(data: Opened, given: Any, what: str) -> np.ndarray:
    """Some examples, which a user gives as they would the members."""
    if not data.task.has_labels:
        return edge_mask(data, given, what, None)
    count = getattr(data.task, "count", None)  # of the members' type, in a heterogeneous graph
    graph = data.task.graph if count is None else anonymous_examples(data.task.graph, count)
    mask = member_mask(graph, given, what=what)
    return np.pad(mask, (0, data.task.graph.num_nodes - len(mask)))
