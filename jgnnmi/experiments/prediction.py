"""`predict`: a saved model on a graph, with every new release charged to its ledger."""

import dataclasses
import os
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.special

from jgnnmi.data.graph import Graph
from jgnnmi.errors import InputError
from jgnnmi.experiments.config import PredictConfig
from jgnnmi.experiments.planning import Notes, guarantee_table
from jgnnmi.experiments.recording import graph_flags, recorded
from jgnnmi.methods.preparation import Querier
from jgnnmi.privacy.edges import largest_degree
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.privacy.statement import headline
from jgnnmi.results.ledger import Ledger, default_private_file, locked, read_ledger, write_ledger
from jgnnmi.results.models import SavedModel, load_model
from jgnnmi.results.tables import Results
from jgnnmi.training.sweeping import stream


def predict(
    graph: Graph, config: PredictConfig, *, out: str | os.PathLike[str] | None = None
) -> Results:
    """Predicts every node's class. The graph's labels are not read.

    A private model answers a graph that it has seen from its private file, for free. Any other
    graph is a new release: its noise comes from the system's entropy, and it is written to the
    ledger before it is returned.

    The tables are `predictions`, a row a node; `summary`, one row with the epsilon spent so far;
    and for a private model `guarantees`.
    """
    folder, notes = Path(config.model).expanduser().resolve(), Notes()
    model, weights_digest = load_model(folder)
    if graph.features.shape[1] != model.features:
        raise InputError(
            f"the model reads {model.features} features, "
            f"and {graph.name} has {graph.features.shape[1]}"
        )
    with recorded(
        out, "predict", config, [graph], {**graph_flags(graph), "model": folder}
    ) as record:
        guarantee, cached = model.guarantee, False
        if guarantee and guarantee.charges_queries:
            file = Path(config.private_file or default_private_file(folder)).expanduser()
            with locked(file):
                ledger = _open_ledger(file, weights_digest, notes)
                cached = ledger.logits_for(graph) is not None
                if not cached:
                    _check_degree(graph, guarantee, config, notes)
                    kind = "disjoint" if config.disjoint else "overlapping"
                    ledger = ledger.with_release(graph, _query(graph, model, config.backend), kind)
                    write_ledger(file, ledger)
            logits = ledger.logits_for(graph)
            guarantee = dataclasses.replace(guarantee, releases=ledger.charged)
            if ledger.has_disjoint:
                notes.tell("graphs declared disjoint are not charged; that is not checked")
        else:
            logits = _query(graph, model, config.backend)

        assert logits is not None
        if not np.isfinite(logits).all():
            raise InputError(
                f"the model's outputs on {graph.name} overflow; scale its features down"
            )
        names = {"dataset": graph.name, "model": model.name}
        summary = {**names, **headline(guarantee), "cached": cached, "synthetic": graph.synthetic}
        summary["releases"] = guarantee.releases if guarantee and guarantee.charges_queries else 0
        tables = {
            "summary": pd.DataFrame([summary]),
            "predictions": _prediction_table(logits),
            **guarantee_table([(names, guarantee)]),
        }
        return record(Results(tables, notes.texts()))


def _open_ledger(file: Path, weights_digest: str, notes: Notes) -> Ledger:
    if file.exists():
        return read_ledger(file, weights_digest)
    notes.warn(
        f"there is no private file at {file}, so a new ledger starts there; it counts the "
        "training's release and this one, and none made through another copy of the model"
    )
    return Ledger(weights_digest)


def _check_degree(graph: Graph, guarantee: Guarantee, config: PredictConfig, notes: Notes) -> None:
    bound = guarantee.max_degree
    if bound is None or (degree := largest_degree(graph.adjacency)) <= bound:
        return
    if not config.bound_degree:
        raise InputError(
            f"{graph.name} has a node of degree {degree}, over the degree bound of {bound}; "
            "bound_degree cuts the graph to it, and the guarantee is then for the cut graph"
        )
    notes.warn(f"{graph.name} is cut to degree {bound}; the guarantee is for the cut graph")


def _query(graph: Graph, model: SavedModel, backend: str) -> np.ndarray:
    job = Querier(graph, backend).job(
        None, model.method, model.weights, model.guarantee, graph.adjacency, np.random.default_rng()
    )
    ((_, logits),) = stream([job])
    return logits[: graph.num_nodes]


def _prediction_table(logits: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(scipy.special.softmax(logits.astype(float), axis=1)).add_prefix(
        "probability_"
    )
    table.insert(0, "prediction", logits.argmax(axis=1))
    return table.rename_axis("node").reset_index()
