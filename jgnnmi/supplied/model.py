"""The model under audit, however it was given: its task, its members and its outputs."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.adapters.fresh_weights import is_module
from jgnnmi.adapters.pyg_forward import Call
from jgnnmi.adapters.pyg_model import DataModel, as_function, as_training
from jgnnmi.adapters.user_functions import parameter_among
from jgnnmi.attacks.protocol import QUERIES, Outputs, limited
from jgnnmi.data.answers import MULTI_LABEL
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import UNLABELLED, Graph, fingerprint, is_path
from jgnnmi.data.libraries import is_pyg_data
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.outputs import as_node_rows
from jgnnmi.engine.internals import of_module
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.targets import answer
from jgnnmi.errors import InputError
from jgnnmi.methods.feature_scaler import with_scaling
from jgnnmi.methods.functions import FunctionMethod, Train
from jgnnmi.methods.trained_model import Querier, TrainedModel
from jgnnmi.metrics.accuracy import NO_ACCURACY
from jgnnmi.results.column_match import in_models_terms
from jgnnmi.results.ledger import TrainingRecord, default_private_file, read_ledger
from jgnnmi.results.models import DESCRIPTION, SavedModel, open_model
from jgnnmi.splits.split import QueryGraph
from jgnnmi.supplied.answers import AnswerReader, withholding
from jgnnmi.supplied.config import AuditConfig
from jgnnmi.supplied.members import graph_of_data, groups_of, of_unknown_class
from jgnnmi.supplied.misalignment import class_doubts, reversed_members
from jgnnmi.tasks import MultiLabel, NodeClassification, NodeTask


class SuppliedModel:
    """Parses and checks `audit`'s inputs. The arguments are `audit`'s own.

    Attributes:
        task: With the labels that shadows are trained on.
        scored: The same without the labels of validation nodes, or those that mean "unknown".
        groups: The members, and any validation nodes.
        outputs: The model's, on the config's query graph.
        reader: It has read those, and reads any given shadows' in the same way.
        withheld: What the outputs leave out, such as all but the top class, as a defence.
        saved: The model, if it is one that we saved.
        setting: Inductive or transductive, if its private file or the config says.
        figures: Its accuracy, if the task's labels are its own predictions and would misstate it.
    """

    def __init__(
        self,
        graph: Any,
        members: Any,
        model: Any,
        config: AuditConfig,
        validation: Any,
        label_sets: Any,
        call: Call | None,
    ) -> None:
        if call is not None and (not callable(call) or is_path(model) or hasattr(model, "shape")):
            raise InputError("call must be a function of a model and a Data, and needs a model")
        self.notes, self.setting = Notes(), config.setting
        self.saved: SavedModel | None = None
        self.figures: dict[str, Any] = {}
        self._config, self._module, self._call = config, model, call
        # Anything with the same fields is read as a `Data`, but only a real one can be copied.
        self._data = graph if hasattr(graph, "is_node_attr") else None
        self._order = Order(
            config.class_order, config.row_order, self.notes.warn, config.outputs, config.encoding
        )

        # The graph and its members.
        if is_pyg_data(graph):
            graph, own_sets = graph_of_data(graph, members, validation, self._order)
            label_sets = label_sets if own_sets is None else own_sets
        graph, training = self._open_if_saved(NodeClassification(graph).graph, model, members)
        if training and members is None:
            members = training.members
            validation = training.validation if validation is None else validation
        self.groups = groups_of(graph, members, validation, self._order)
        if training and not np.array_equal(self.groups.members, training.members):
            self.notes.doubt("the members are not those that the private file has; leave them out")

        # The task, and the model's outputs.
        if label_sets is None and config.outputs != MULTI_LABEL:
            unknown = of_unknown_class(graph, self.groups, self.notes)
            self._read_classifier(graph, model, unknown)
        else:
            unknown = np.zeros(graph.num_nodes, bool)
            self._read_multi_label(graph, model, label_sets)
        self.withheld = withholding(self.reader.form, self.notes)
        if (self.task.examples.labels[self.groups.non_members] == UNLABELLED).all():
            self._predict_labels()

        # The nodes that are scored.
        self.scored = self.task.without_labels(unknown)
        for doubt in reversed_members(self.scored, self.groups.members, self.outputs.logits):
            self.notes.doubt(doubt)
        if self.groups.validation is not None:
            self.scored = self.scored.without_labels(self.groups.validation)
            self.notes.tell(
                f"the {self.groups.validation.sum():,} validation nodes are neither members nor "
                "non-members, and are held out in every shadow too"
            )

    def shadow_method(self, train: Train) -> FunctionMethod:
        """The user's training, whose models are run as the audited one is."""
        train = as_training(train, [self.task.width], self._data, self._call, self._module)
        return FunctionMethod(self._checked(train), draws=self.reader.draws)

    def _open_if_saved(
        self, graph: Graph, model: Any, members: Any
    ) -> tuple[Graph, TrainingRecord | None]:
        """The graph in a saved model's terms, and its training if that was on this graph."""
        if not (is_path(model) and (Path(model).expanduser() / DESCRIPTION).exists()):
            return graph, None
        folder = Path(model).expanduser().resolve()
        file = Path(self._config.private_file or default_private_file(folder)).expanduser()
        self.saved, digest = open_model(
            folder, getattr(self._config.models, "instance", None), file
        )
        graph = in_models_terms(self.saved, graph, self.notes.warn)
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

    def _read_classifier(self, graph: Graph, model: Any, unknown: np.ndarray) -> None:
        task = NodeClassification(graph)
        known = task.without_labels(unknown)
        model = self._checked(as_function(model, {task.width, known.width}, self._data, self._call))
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
        if self._config.models or self._config.defences or self.saved:
            raise InputError("the built-in models and the defences take one label a node")
        names = None
        if is_path(given) or isinstance(given, pd.DataFrame):
            filled = given if is_path(given) else given.fillna(UNLABELLED)
            given, names = as_node_rows(graph, filled, "label_sets", self._order)
        widths = np.shape(given)[1:2]
        model = self._checked(as_function(model, widths, self._data, self._call))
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
            model = reader.answer(
                model, reader.query_of(self.groups.members, self._config.edge_access)
            )
            order = order._replace(rows="table")
        return as_node_rows(graph, model, "the model's output", order)[0].shape

    def _read(self, task: NodeTask, model: Any) -> None:
        self.task, self.reader = task, AnswerReader(task, self._order)
        query = self.reader.query_of(self.groups.members, self._config.edge_access)
        if self.saved:
            self.outputs = self._saved_outputs(self.saved, query)
            return
        self.outputs = self.reader.outputs(model, query, "the model's output")
        if self.reader.draws > 1:
            self.notes.tell(
                "the model answers at random, as with dropout left on, so each answer is the mean "
                f"of {self.reader.draws}, which an attacker can take too"
            )
        if isinstance(model, DataModel) and is_module(model.given):
            inside = of_module(model, task.graph, lambda: limited(self.outputs, QUERIES))
            self.outputs = dataclasses.replace(self.outputs, internals=inside)
        whole = QueryGraph(task.graph.adjacency)
        if isinstance(model, DataModel) and self.reader.answer(model.keeps_its_graph, whole):
            kept = "the model keeps a graph of its own, and ignores the edges of a query"
            if self._config.edge_access != "all_edges":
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
            (self._config.seed, "audited"),
            known=known if saved.method.reads_labels else None,
        )
        if not (outputs := answer(model, query)):
            raise InputError("the saved model's outputs overflow on this graph")
        return outputs

    def _checked(self, function: Any) -> Any:
        """A function of arrays gets one array for the edges, and `edge_weight` comes first."""
        has_both = self._data is not None and {"edge_weight", "edge_attr"} <= {*self._data.keys()}
        if has_both and parameter_among(function, ["edge_attr"]):
            raise InputError(
                "the data has both edge_weight and edge_attr, and a function of arrays gets only "
                "one; remove the other, or give a module with call"
            )
        return function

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
