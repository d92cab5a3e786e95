"""`predict`: a saved model on a graph, with every new release charged to its ledger."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi._cpu.switch import KERNELS
from jgnnmi.data.graph import UNLABELLED, Graph, node_ids
from jgnnmi.defences.protocol import shown, undefended
from jgnnmi.defences.registry import as_text
from jgnnmi.engine.columns import guarantee_table, with_joint
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.recording import Pieces, graph_flags, recorded
from jgnnmi.engine.settings import (
    Reporting,
    executed_as_configured,
)
from jgnnmi.errors import InputError
from jgnnmi.methods.gaps import query_gaps, refuse_degree_features
from jgnnmi.methods.querying import Querier
from jgnnmi.methods.scaling import with_scaling
from jgnnmi.metrics.accuracy import predicted_classes
from jgnnmi.nn.graphs import BACKENDS
from jgnnmi.options import one_of, option, path, positive, switch
from jgnnmi.privacy.edges import largest_degree
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.statement import headline
from jgnnmi.results.ledger import Ledger, default_private_file, locked, read_ledger, write_ledger
from jgnnmi.results.matching import in_models_terms
from jgnnmi.results.models import SavedModel, known_to, open_model
from jgnnmi.results.tables import Results
from jgnnmi.seeding import Secret
from jgnnmi.splits.split import QueryGraph
from jgnnmi.training.hosts import require_one_host
from jgnnmi.training.sweeping import stream


@dataclasses.dataclass(frozen=True, kw_only=True)
class PredictConfig(Reporting):
    """A saved model, and how to charge a query of it."""

    model: str = option("", path, "a model's folder, as train saved it")
    private_file: str | None = option(
        None, path, "its cache and ledger (default: MODEL.PRIVATE.safetensors, beside the folder)"
    )
    known_labels: str | None = option(
        None, path, "for votes, the nodes whose labels vote: all, or a file of their ids"
    )
    bound_degree: bool = option(False, switch, "cut a graph that is over the model's degree bound")
    disjoint: bool = option(
        False, switch, "you vouch that this graph shares no node with any that the model has seen"
    )
    fresh: bool = option(False, switch, "make a new, charged release even for a cached graph")
    max_epsilon: float | None = option(
        None, positive, "refuse an answer that would take the ledger past this"
    )
    new_categories: bool = option(
        False, switch, "a category that the model lacks is new, and none of its own renamed"
    )
    backend: str = option("auto", one_of("backend", BACKENDS), "the sparse product")
    kernels: str = option(
        "auto", one_of("kernels setting", KERNELS), "the CPU kernels: auto, on or off"
    )


@executed_as_configured
def predict(
    graph: Graph,
    config: PredictConfig,
    *,
    method: Any = None,
    out: str | os.PathLike[str] | None = None,
) -> Results:
    """Predicts every node's class. Only votes read labels, and only the `known_labels`.

    A private model answers a graph that it has seen from its private file, for free. Any other
    graph is a new release: its noise comes from the system's entropy, and it is written to the
    ledger before it is returned.

    The tables are `predictions`, a row a node; `summary`, one row with the epsilon spent so far;
    and for a private model `guarantees`. A model of your own needs `method`, as in `load_model`.
    """
    require_one_host("predict")
    folder, notes = Path(config.model).expanduser().resolve(), Notes()
    file = Path(config.private_file or default_private_file(folder)).expanduser()
    model, weights_digest = open_model(folder, method, file)
    graph = in_models_terms(model, graph, notes.warn, config.new_categories)
    if not (model.guarantee and model.guarantee.charges_queries):
        _check_budget(model.guarantee, config)
    elif config.max_epsilon is not None and not file.exists():
        raise InputError(f"max_epsilon needs the ledger, and {file} does not exist")
    refuse_degree_features(graph, model.name, model.guarantee)
    if config.known_labels is not None and not model.method.reads_labels:
        notes.warn(f"known_labels changes nothing, since {model.name} reads no label")
    # Without any, only the training's cached answer can serve.
    named = config.known_labels is not None
    known = known_to(model, graph, config.known_labels) if named else None

    def query() -> np.ndarray:
        return _query(
            graph, model, known if named else known_to(model, graph, None), config.backend
        )

    # A hash of the graph would let anyone test a guess at an edge.
    hashed = [] if model.guarantee and model.guarantee.secret_noise else [graph]

    def work(_: Pieces) -> Results:
        guarantee = model.guarantee
        gaps = list(query_gaps(guarantee, graph)) if guarantee else []
        if guarantee and guarantee.charges_queries:
            with locked(file):
                ledger = (
                    read_ledger(file, weights_digest) if file.exists() else Ledger(weights_digest)
                )
                logits = None if config.fresh else ledger.logits_for(graph, known)
                cached = logits is not None
                if logits is None:
                    _check_degree(graph, guarantee, config, notes)
                    kind = _kind(graph, ledger, config)
                    releases = ledger.charged + (kind != "disjoint")
                    _check_budget(dataclasses.replace(guarantee, releases=releases), config)
                    logits = query()
                    ledger = ledger.with_release(graph, logits, kind, gaps, known)
                    write_ledger(file, ledger)
                elif model.method.reads_labels and not named:
                    notes.tell("this is the training's answer, in which its training labels voted")
            guarantee, gaps = _charged(guarantee, ledger, notes), ledger.gaps
        else:
            logits, cached = query(), False
        if guarantee:
            gaps = list(dict.fromkeys([*guarantee.gaps, *gaps]))
            guarantee = dataclasses.replace(guarantee, gaps=tuple(gaps))
        return _tabulate(graph, model, guarantee, logits, cached, notes)

    flags = {**graph_flags(graph), "model": folder}
    return recorded(out, "predict", config, work, hashed, flags, resumable=False)


def _check_budget(spent: Guarantee | None, config: PredictConfig) -> None:
    epsilon = spent.epsilon if spent else math.inf
    if config.max_epsilon is not None and epsilon > config.max_epsilon * (1 + 1e-9):
        raise InputError(
            f"with this answer the model will have spent an epsilon of {epsilon:.3f}, over the "
            f"max_epsilon of {config.max_epsilon:g}; nothing was answered or charged"
        )


def _kind(graph: Graph, ledger: Ledger, config: PredictConfig) -> str:
    if config.disjoint and ledger.has_seen(graph):
        raise InputError(f"{graph.name} is not disjoint: the model has seen this very graph")
    return "disjoint" if config.disjoint else "overlapping"


def _charged(guarantee: Guarantee, ledger: Ledger, notes: Notes) -> Guarantee:
    caveats = []
    if not ledger.has("training"):
        caveats.append(
            "The training's private file was not found, so this ledger began later; it counts the "
            "training's release, and none made through another copy of the model."
        )
        notes.warn(caveats[-1].removesuffix("."))
    if ledger.has("disjoint"):
        caveats.append("Graphs declared disjoint were not charged, and that was not checked.")
    return dataclasses.replace(guarantee, releases=ledger.charged, caveats=tuple(caveats))


def _check_degree(graph: Graph, guarantee: Guarantee, config: PredictConfig, notes: Notes) -> None:
    bound = guarantee.degree_bound
    if bound is None or (degree := largest_degree(graph.adjacency)) <= bound:
        return
    if not config.bound_degree:
        raise InputError(
            f"{graph.name} has a node of degree {degree}, over the degree bound of {bound}; "
            "bound_degree cuts the graph to it, which no proof covers"
        )
    notes.warn(f"{graph.name} is cut to degree {bound}, so the guarantee is not end to end")


def _query(graph: Graph, model: SavedModel, known: np.ndarray | None, backend: str) -> np.ndarray:
    weights = with_scaling(model.weights, model.scaling)
    job = Querier(graph, backend).job(
        None,
        model.method,
        weights,
        model.guarantee,
        QueryGraph(graph.adjacency),
        Secret.from_entropy(),
        known,
    )
    ((_, logits),) = stream([job])
    return logits[: graph.num_nodes]


def _tabulate(
    graph: Graph,
    model: SavedModel,
    guarantee: Guarantee | None,
    logits: np.ndarray,
    cached: bool,
    notes: Notes,
) -> Results:
    classes = predicted_classes(logits)
    if overflowed := np.sum(classes == UNLABELLED):
        notes.warn(
            f"the outputs of {overflowed} nodes overflow, so their prediction is {UNLABELLED}"
        )
    if guarantee and guarantee.unit == NODE:
        notes.tell(
            "predictions.csv holds every node's own prediction, so as a whole it protects none"
        )
    elif guarantee:
        notes.tell("the guarantee covers predictions.csv, and no other file of these results")
    logits = np.where(classes[:, None] == UNLABELLED, np.nan, logits.astype(float))
    defence = undefended(model.method)[1]
    predictions = pd.DataFrame(shown(defence, logits)).add_prefix("probability_")
    predictions.insert(0, "prediction", classes)
    predictions.insert(0, "node", node_ids(graph))
    known_as = list(model.class_names or map(str, range(logits.shape[1])))
    predictions["label"] = pd.Series(known_as).reindex(classes).fillna("").to_numpy()
    if not model.class_names:
        notes.tell("this model keeps no names of classes, so label is the class's number")
    names = {"dataset": graph.name, "model": model.name}
    summary = {
        **names,
        **({"defence": as_text(defence)} if defence.parts else {}),
        **headline(guarantee),
        "releases": guarantee.releases if guarantee and guarantee.charges_queries else 0,
        "cached": cached,
        "synthetic": graph.synthetic,
    }
    tables = {
        "summary": pd.DataFrame([summary]),
        "predictions": predictions,
        "classes": pd.DataFrame({"class": range(len(known_as)), "class_name": known_as}),
        **guarantee_table([(names, guarantee)]),
    }
    spent = [guarantee, *(model.others or ())] if guarantee else []
    tables = with_joint(tables, spent)
    if guarantee and model.others is None:
        for table in tables.values():
            table[table.columns.intersection(["epsilon_joint", "delta_joint"])] = np.nan
    elif model.others:
        notes.tell("epsilon_joint counts the training's other models, but no later query of them")
    return Results(tables, notes.texts())
