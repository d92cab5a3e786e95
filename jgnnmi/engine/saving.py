"""Saves a trained target as a model's folder."""

import re
import urllib.parse
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from jgnnmi.data.graph import class_names, declared_classes
from jgnnmi.engine.grid import Cell
from jgnnmi.methods.querying import TrainedModel
from jgnnmi.methods.scaling import KEY
from jgnnmi.results.ledger import Ledger, default_private_file, write_ledger
from jgnnmi.results.models import SavedModel, columns_digest, save_model
from jgnnmi.results.variants import DEFENCE, as_column


def model_folder(cell: Cell, settings: Mapping[str, Any]) -> str:
    """Its path within a results folder. No name of a user's can lead out of that."""
    named: dict[str, Any] = {"epsilon": cell.guarantee.budget} if cell.guarantee else {}
    named |= {name: as_column(value) for name, value in {**settings, **cell.varied}.items()}
    if DEFENCE in named:
        named[DEFENCE] = named[DEFENCE].replace(":", "_")
    name = "-".join([cell.model, *(f"{k}_{v}".removesuffix(".0") for k, v in named.items())])
    return "models/" + re.sub(r"^\.", "%2E", urllib.parse.quote(name, safe="+"))


def save(folder: Path, cell: Cell, model: TrainedModel, cells: Iterable[Cell]) -> None:
    """`cells` are all of its grid, whose joint cost it states."""
    graph, guarantee, weights = model.querier.graph, cell.guarantee, dict(model.weights)
    scaling = weights.pop(KEY, None)
    others = [other.guarantee for other in cells if other is not cell and other.guarantee]
    names = list(declared_classes(graph) or class_names(graph))[: cell.method.classes]
    saved = SavedModel(
        name=cell.model,
        method=cell.method,
        weights=weights,
        guarantee=guarantee,
        features=graph.features.shape[1],
        scaling=scaling,
        # A hash of the names would let anyone test a guess at a rare category.
        columns=None if guarantee and guarantee.secret_noise else columns_digest(graph),
        others=[other for other in others if guarantee and other.unit == guarantee.unit],
        class_names=names if cell.method.reads_labels else None,
    )
    weights_digest = save_model(folder, saved)
    if guarantee and guarantee.charges_queries and model.first_logits is not None:
        ledger = Ledger(weights_digest).with_release(
            graph, model.first_logits, "training", known=model.known
        )
        write_ledger(default_private_file(folder), ledger)
