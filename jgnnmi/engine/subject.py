"""The model under audit, however it was given, with its members and the labels that attacks use."""

import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.protocol import Outputs
from jgnnmi.data.answers import MULTI_LABEL
from jgnnmi.data.arrays import as_numbers
from jgnnmi.data.graph import UNLABELLED, Graph, class_names, fingerprint, is_path, relabelled
from jgnnmi.data.label_sets import LabelSets, each_logit
from jgnnmi.data.libraries import from_pyg, is_pyg_data, with_labels
from jgnnmi.data.published.catalog import is_named
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.members import member_mask
from jgnnmi.data.tables.outputs import as_node_rows
from jgnnmi.engine.doubts import doubts_about, reversed_members
from jgnnmi.engine.foreign import ForeignModels, withholding
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.preflight import check_graph
from jgnnmi.engine.targets import answered
from jgnnmi.errors import InputError
from jgnnmi.methods.geometric import as_function
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.methods.scaling import with_scaling
from jgnnmi.metrics.accuracy import accuracy, label_set_figures, skill
from jgnnmi.results.ledger import Trained, default_private_file, read_ledger
from jgnnmi.results.matching import in_models_terms
from jgnnmi.results.models import DESCRIPTION, SavedModel, open_model
from jgnnmi.splits.split import QueryGraph, Split, query_graph


class Subject:
    """Everything here has been found usable.

    Attributes:
        graph: With the labels that models are trained on.
        scored: The same without the validation nodes' labels, so that no figure counts them.
        target: The model's outputs.
        withheld: What its answers leave out, as a defence.
        figures: Those of its accuracy that `graph`'s labels would misstate.
    """

    def __init__(
        self, graph: Any, members: Any, model: Any, config: Any, validation: Any, label_sets: Any
    ) -> None:
        self.notes, self.config = Notes(), config
        self.saved: SavedModel | None = None
        self.figures: dict[str, Any] = {}
        self.setting: str | None = None
        order = Order(
            config.class_order, config.row_order, self.notes.warn, config.outputs, config.encoding
        )
        if is_pyg_data(data := graph):
            labels = (
                as_numbers(data.y, "y") if getattr(data, "y", None) is not None else np.empty(0)
            )
            label_sets = labels if labels.shape[1:] > (1,) else label_sets
            graph = (
                with_labels(data, np.zeros(len(labels))) if label_sets is labels else from_pyg(data)
            )
        if not isinstance(graph, Graph):
            check_graph(graph)
        training = None
        if is_path(model) and (Path(model).expanduser() / DESCRIPTION).exists():
            graph, training = self._open(graph, Path(model).expanduser().resolve(), members is None)
        if training and members is None:
            members = training.members
            validation = training.validation if validation is None else validation
        self.graph: Graph = graph
        self.members, self.validation = self._groups(members, validation)
        self.query = self.query_of(self.members)
        model = as_function(model, data if is_pyg_data(data) else None)
        if label_sets is not None or config.outputs == MULTI_LABEL:
            self.foreign = self._with_label_sets(model, label_sets, order)
        else:
            check_graph(graph)
            self.foreign = ForeignModels(graph, order)
        if self.saved:
            self.target: Outputs = self._saved_outputs(self.saved)
        else:
            self.target = self.foreign.outputs(model, self.query, "the model's output")
        self.withheld = withholding(self.foreign.form, self.notes)
        facts = self.graph, self.members, self.target.logits
        self.doubts = [*(() if self.figures else doubts_about(*facts)), *reversed_members(*facts)]
        if training and not np.array_equal(self.members, training.members):
            self.doubts.append(
                "the members are not those that the private file has; leave them out"
            )
        if (self.graph.labels[self._others] == UNLABELLED).all():
            self._predict_labels()
        self.scored = self.graph
        if self.validation is not None:
            self.scored = relabelled(
                self.graph, np.where(self.validation, UNLABELLED, self.graph.labels)
            )
            self.notes.tell(
                f"the {self.validation.sum():,} validation nodes are neither members nor "
                "non-members, and are held out in every shadow too"
            )

    def query_of(self, members: np.ndarray) -> QueryGraph:
        return query_graph(self.graph, Split.induced(self.graph, members), self.config.edge_access)

    @property
    def _others(self) -> np.ndarray:
        return ~self.members if self.validation is None else ~(self.members | self.validation)

    def _groups(self, members: Any, validation: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """The graph's own validation nodes count where its own training nodes are the members."""
        graph, reading = self.graph, (self.config.row_order, self.config.encoding)
        if members is None and graph.parts is None:
            raise InputError("give the members, since this graph has no training mask of its own")
        mask = graph.parts.train if members is None else member_mask(graph, members, *reading)  # type: ignore[union-attr]
        if mask.all() or not mask.any():
            raise InputError(
                f"there are no {'non-members' if mask.any() else 'members'}; the graph must hold "
                "both the nodes that the model was trained on and some that it was not"
            )
        held_out = None if validation is None else member_mask(graph, validation, *reading)
        own = graph.parts and np.array_equal(mask, graph.parts.train)
        if graph.parts and own and held_out is None and (members is None or not is_named(graph)):
            held_out = graph.parts.validation
        if held_out is not None and (both := np.sum(held_out & mask)):
            raise InputError(f"{both:,} nodes are both members and validation nodes")
        return mask, held_out if held_out is not None and held_out.any() else None

    def _open(self, graph: Graph, folder: Path, needs_split: bool) -> tuple[Graph, Trained | None]:
        """The graph in the model's terms, and its training if that was on this graph."""
        file = Path(self.config.private_file or default_private_file(folder)).expanduser()
        self.saved, digest = open_model(folder, getattr(self.config.models, "instance", None), file)
        graph = in_models_terms(self.saved, graph, self.notes.warn)
        training = read_ledger(file, digest).training if file.exists() else None
        if training is None and needs_split:
            raise InputError(
                f"{file} is missing, or from a release that kept no split; give the members"
            )
        self.setting = training.setting if training else None
        if training and training.graph != fingerprint(graph):
            other = f"{graph.name} is not the graph that the model was trained on, in its order"
            if needs_split:
                raise InputError(other)
            self.notes.warn(f"{other}, so the members cannot be checked")
            return graph, None
        return graph, training

    def _saved_outputs(self, saved: SavedModel) -> Outputs:
        if saved.guarantee:
            self.notes.tell("the audit's queries are in no ledger, so keep its results private")
        known = np.where(self.members, self.graph.labels, UNLABELLED)
        model = TrainedModel(
            Querier(self.graph, self.config.backend),
            saved.method,
            with_scaling(saved.weights, saved.scaling),
            saved.guarantee,
            (self.config.seed, "audited"),
            known=known if saved.method.reads_labels else None,
        )
        ((_, found),) = answered([(None, model, {"": self.query})])
        if not (outputs := found[""]):
            raise InputError("the saved model's outputs overflow on this graph")
        return outputs

    def _with_label_sets(self, model: Any, given: Any, order: Order) -> ForeignModels:
        graph = self.graph
        if self.config.models or self.config.defences or self.saved:
            raise InputError("the built-in models and the defences take one label a node")
        answer = ForeignModels(graph, order).answer(model, self.query) if callable(model) else model
        as_asked = order._replace(rows="table") if callable(model) else order
        names = None
        if is_path(given) or isinstance(given, pd.DataFrame):
            filled = given if is_path(given) else given.fillna(UNLABELLED)
            given, names = as_node_rows(graph, filled, "label_sets", order)
        logits = each_logit(as_node_rows(graph, answer, "the model's output", as_asked, names)[0])
        matrix = logits > 0 if given is None else as_numbers(given, "label_sets")
        sets = LabelSets.of(matrix, graph.num_nodes, names)
        sets.as_two_logits(logits)  # which refuses another shape
        true = sets.matrix if given is not None else np.full_like(sets.matrix, UNLABELLED)
        self.figures = label_set_figures(logits, true, self.members, self._others)
        if given is None or (sets.matrix[self._others] < 0).all():
            sets = LabelSets.of(logits > 0, graph.num_nodes, names)
            self._note_predicted()
        self.notes.understate(
            "a node's labels are attacked together, by their mean loss, and one alone may leak more"
        )
        self.graph = relabelled(
            dataclasses.replace(graph, class_names=None, schema=None), sets.classes
        )
        check_graph(self.graph)
        return ForeignModels(self.graph, order, sets)

    def _predict_labels(self) -> None:
        """The members' too, or every node that the model gets wrong would be known as a member."""
        logits, true = self.target.logits, self.graph.labels
        self.figures = dict.fromkeys(("test_acc", "gap", "majority_acc", "balanced_acc"), math.nan)
        self.figures["train_acc"] = accuracy(logits, true, self.members)
        self.figures["target_at_chance"] = skill(logits, true, self.members).target_at_chance
        labels = logits.argmax(axis=1)
        if labels.max() + 1 < self.graph.num_classes:
            raise InputError(
                f"the model never answers {class_names(self.graph)[-1]}, so its answers cannot "
                "stand in for the labels; give the labels of some non-members"
            )
        self.graph = relabelled(self.graph, labels)
        self._note_predicted()

    def _note_predicted(self) -> None:
        self.notes.understate(
            "the non-members' true labels are not known, so the attacks and the shadows use the "
            "predicted ones for every node, and an attacker with the true ones does better"
        )
