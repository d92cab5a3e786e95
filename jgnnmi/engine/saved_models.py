"""Saves a trained target as a model's folder."""

import re
import urllib.parse
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jgnnmi.data.graph import class_names, declared_classes, fingerprint
from jgnnmi.data.schema import CLASSES
from jgnnmi.data.tables.read_options import reading_of
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.targets import Target
from jgnnmi.methods.feature_scaler import KEY
from jgnnmi.methods.trained_model import TrainedModel
from jgnnmi.privacy.guarantee import NODE
from jgnnmi.results.ledger import Ledger, TrainingRecord, default_private_file, write_ledger
from jgnnmi.results.models import SavedModel, save_model
from jgnnmi.results.variants import DEFENCE, as_column


def model_folder(cell: Cell, settings: Mapping[str, Any]) -> str:
    """A model's path within a results folder. No name of a user's can lead outside that."""
    named: dict[str, Any] = {"epsilon": cell.guarantee.budget} if cell.guarantee else {}
    named |= {name: as_column(value) for name, value in {**settings, **cell.varied}.items()}
    if DEFENCE in named:
        named[DEFENCE] = named[DEFENCE].replace(":", "_")
    name = "-".join([cell.model, *(f"{k}_{v}".removesuffix(".0") for k, v in named.items())])
    return "models/" + re.sub(r"^\.", "%2E", urllib.parse.quote(name, safe="+"))


def save(folder: Path, target: Target, model: TrainedModel, cells: Iterable[Cell]) -> None:
    """Saves the model and its private file. It states its joint cost with the other `cells`."""
    cell = target.cell
    graph, guarantee, weights = model.querier.graph, cell.guarantee, dict(model.weights)
    scaling = weights.pop(KEY, None)
    others = [other.guarantee for other in cells if other is not cell and other.guarantee]
    names = list(declared_classes(graph) or class_names(graph))[: cell.method.classes]
    # Names that were read off the rows would give away a rare category, and so its node.
    hides_nodes = guarantee is not None and guarantee.unit == NODE
    shares_classes = not hides_nodes or declared_classes(graph) is not None
    shares_features = not hides_nodes or set(graph.inferred) <= {CLASSES}
    reading = reading_of(graph)
    saved = SavedModel(
        name=cell.model,
        method=cell.method,
        weights=weights,
        guarantee=guarantee,
        features=graph.features.shape[1],
        scaling=scaling,
        others=[other for other in others if guarantee and other.unit == guarantee.unit],
        class_names=names if shares_classes else None,
        feature_names=graph.feature_names if shares_features else None,
        names_withheld=bool(graph.feature_names) and not shares_features,
        table_options=reading.options,
        date_orders=None if hides_nodes else reading.date_orders,
    )
    members = target.split.members
    validation = members & False if target.validation is None else target.validation
    facts = fingerprint(graph), target.setting, names, graph.feature_names, reading.date_orders
    training = TrainingRecord(
        members, validation, *facts, unlabelled=fingerprint(graph, labelled=False)
    )
    ledger = Ledger(save_model(folder, saved), training=training)
    if guarantee and guarantee.charges_queries and model.first_logits is not None:
        ledger = ledger.with_release(graph, model.first_logits, "training", known=model.known)
    write_ledger(default_private_file(folder), ledger)
