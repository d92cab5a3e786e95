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
from jgnnmi.data.libraries import from_pyg, is_pyg_data, splits_of, with_labels
from jgnnmi.data.parts import Parts
from jgnnmi.data.published.catalog import is_named
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.members import member_mask, validation_mask
from jgnnmi.data.tables.outputs import as_node_rows
from jgnnmi.engine.doubts import doubts_about, reversed_members
from jgnnmi.engine.foreign import ForeignModels, withholding
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.preflight import check_graph
from jgnnmi.engine.targets import answered
from jgnnmi.errors import InputError
from jgnnmi.methods.calling import parameter_among
from jgnnmi.methods.functions import FunctionMethod, Train
from jgnnmi.methods.geometric import DataModel, as_function, as_training
from jgnnmi.methods.geometric_calls import Call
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
        scored: The same without the labels of validation nodes, or those that mean "unknown".
        target: The model's outputs.
        withheld: What its answers leave out, as a defence.
        figures: Those of its accuracy that `graph`'s labels would misstate.
    """

    def __init__(
        self,
        graph: Any,
        members: Any,
        model: Any,
        config: Any,
        validation: Any,
        label_sets: Any,
        call: Call | None = None,
    ) -> None:
        if call is not None and (not callable(call) or is_path(model) or hasattr(model, "shape")):
            raise InputError("call must be a function of a model and a Data, and needs a model")
        self.notes, self.config, self._model = Notes(), config, model
        self.saved: SavedModel | None = None
        self.figures: dict[str, Any] = {}
        self.setting: str | None = None
        order = Order(
            config.class_order, config.row_order, self.notes.warn, config.outputs, config.encoding
        )
        # Anything with the same fields is read as a `Data`, but only a real one can be copied.
        self._like, self._call = graph if hasattr(graph, "is_node_attr") else None, call
        if is_pyg_data(data := graph):
            labels = (
                as_numbers(data.y, "y") if getattr(data, "y", None) is not None else np.empty(0)
            )
            label_sets = labels if labels.shape[1:] > (1,) else label_sets
            graph = (
                with_labels(data, np.zeros(len(labels))) if label_sets is labels else from_pyg(data)
            )
            if len(splits := splits_of(data)) > 1:
                graph = dataclasses.replace(
                    graph, parts=self._split_of(graph, splits, members, validation)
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
        has_sets = label_sets is not None or config.outputs == MULTI_LABEL
        unknown = np.zeros_like(self.members) if has_sets else self._of_unknown_class()
        widths = {graph.num_classes, int(graph.labels[~unknown].max()) + 1}
        if np.ndim(label_sets) == 2:
            widths = {np.shape(label_sets)[1]}
        model = as_function(model, widths, self._like, call)
        self._check_weights(model)
        if has_sets:
            self.foreign = self._with_label_sets(model, label_sets, order)
        else:
            check_graph(graph)
            self.foreign = ForeignModels(graph, order)
        if self.saved:
            self.target: Outputs = self._saved_outputs(self.saved)
        else:
            self.target = self._foreign_outputs(model, order, unknown)
        self.withheld = withholding(self.foreign.form, self.notes)
        facts = np.where(unknown, UNLABELLED, self.graph.labels), self.members, self.target.logits
        self.doubts = [] if self.figures else list(doubts_about(self.graph, *facts))
        self.doubts += reversed_members(*facts)
        if training and not np.array_equal(self.members, training.members):
            self.doubts.append(
                "the members are not those that the private file has; leave them out"
            )
        if (self.graph.labels[self._others] == UNLABELLED).all():
            self._predict_labels()
        self.scored = _without_labels(self.graph, unknown)
        if self.validation is not None:
            self.scored = _without_labels(self.scored, self.validation)
            self.notes.tell(
                f"the {self.validation.sum():,} validation nodes are neither members nor "
                "non-members, and are held out in every shadow too"
            )

    def query_of(self, members: np.ndarray) -> QueryGraph:
        return query_graph(self.graph, Split.induced(self.graph, members), self.config.edge_access)

    def shadow_method(self, train: Train) -> FunctionMethod:
        """The user's training, whose models are run as the audited one is."""
        sets = self.foreign.label_sets
        widths = [sets.matrix.shape[1] if sets else self.graph.num_classes]
        train = as_training(train, widths, self._like, self._call, self._model)
        self._check_weights(train)
        return FunctionMethod(train, label_sets=self.foreign.label_sets, draws=self.foreign.draws)

    def _check_weights(self, function: Any) -> None:
        """A function of arrays gets one array for the edges, and `edge_weight` comes first."""
        has_both = self._like is not None and {"edge_weight", "edge_attr"} <= {*self._like.keys()}
        if has_both and parameter_among(function, ["edge_attr"]):
            raise InputError(
                "the data has both edge_weight and edge_attr, and a function of arrays gets only "
                "one; remove the other, or give a module with call"
            )

    def _split_of(
        self, graph: Graph, splits: list[Parts], members: Any, validation: Any
    ) -> Parts | None:
        """Of a `Data`'s several splits, the one whose training nodes are the members."""
        if members is None:
            raise InputError(
                f"the masks hold {len(splits)} splits; give the model's own as the members, as "
                "in data.train_mask[:, 0]"
            )
        mask = member_mask(graph, members, self.config.row_order, self.config.encoding)
        own = [split for split in splits if np.array_equal(split.train, mask)]
        if validation is None and any((s.validation != own[0].validation).any() for s in own):
            raise InputError(
                "several splits have these members; give the model's own validation, as in "
                "data.val_mask[:, 0]"
            )
        return own[0] if own else None

    def _of_unknown_class(self) -> np.ndarray:
        """The nodes of a class that the graph's own split leaves out whole: it means "no label"."""
        graph = self.graph
        if graph.parts is None:
            return np.zeros_like(self.members)
        used = np.any([*graph.parts, ~self._others], axis=0)
        unknown = ~np.isin(graph.labels, [*np.unique(graph.labels[used]), UNLABELLED])
        if unknown.any():
            names = np.array(class_names(graph))[np.unique(graph.labels[unknown])]
            self.notes.warn(
                f"no mask has a node of class {', '.join(names)}, so its {unknown.sum():,} nodes "
                "are taken to have no label, and are not scored"
            )
        return unknown

    def _foreign_outputs(self, model: Any, order: Order, unknown: np.ndarray) -> Outputs:
        what = "the model's output"
        try:
            outputs = self.foreign.outputs(model, self.query, what)
        except InputError:
            if not unknown.any():
                raise
            # The model need have no column for the class that means "unknown".
            self.graph = _without_labels(self.graph, unknown)
            self.foreign = ForeignModels(self.graph, order)
            outputs = self.foreign.outputs(model, self.query, what)
        if self.foreign.draws > 1:
            self.notes.tell(
                "the model answers at random, as with dropout left on, so each answer is the mean "
                f"of {self.foreign.draws}, which an attacker can take too"
            )
        whole = QueryGraph(self.graph.adjacency)
        if not (isinstance(model, DataModel) and self.foreign.answer(model.keeps_its_graph, whole)):
            return outputs
        kept = "the model keeps a graph of its own, and ignores the edges of a query"
        if self.config.edge_access != "all_edges":
            raise InputError(f"{kept}; have it read those, or leave edge_access at all_edges")
        self.notes.understate(f"{kept}, and whoever can query it on other edges learns more")
        return dataclasses.replace(outputs, ask=None)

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
        held_out = validation_mask(graph, members, validation, *reading)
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


def _without_labels(graph: Graph, nodes: np.ndarray) -> Graph:
    return relabelled(graph, np.where(nodes, UNLABELLED, graph.labels)) if nodes.any() else graph
