"""`predict`: a saved model on a graph, with every new release charged to its ledger."""

import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.graph import UNLABELLED, Graph, node_ids
from jgnnmi.defences.protocol import shown, undefended
from jgnnmi.defences.registry import as_text
from jgnnmi.engine.columns import guarantee_table, with_joint
from jgnnmi.engine.configs import Computing, executed_as_configured
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.results_folder import graph_flags, run_in_folder
from jgnnmi.errors import InputError
from jgnnmi.methods.feature_scaler import with_scaling
from jgnnmi.methods.guarantee_gaps import query_gaps, refuse_degree_features
from jgnnmi.methods.trained_model import Querier
from jgnnmi.metrics.accuracy import predicted_classes
from jgnnmi.options import option, path, positive, switch
from jgnnmi.privacy.edges import largest_degree
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.privacy.statement import headline
from jgnnmi.report.guarantee_findings import OWN_NODE, OWNER, PUBLIC
from jgnnmi.results.column_match import in_models_terms
from jgnnmi.results.ledger import Ledger, default_private_file, locked, read_ledger, write_ledger
from jgnnmi.results.models import SavedModel, known_to, open_model
from jgnnmi.results.tables import Results
from jgnnmi.seeds import Secret
from jgnnmi.splits.split import QueryGraph
from jgnnmi.training.hosts import require_one_host
from jgnnmi.training.jobs import stream


class PredictConfig(Computing):
    """A saved model, and how to charge a query of it."""

    model: str = option("", path, "a model's folder, as train saved it")
    private_file: str | None = option(
        None, path, "its cache and ledger (default: MODEL.PRIVATE.safetensors, beside the folder)"
    )
    known_labels: str | None = option(
        None, path, "for votes, the nodes whose labels vote: all, or a file of their ids"
    )
    bound_degree: bool = option(
        False, switch, "cut a graph to the degree bound of a model that has no proved guarantee"
    )
    disjoint: bool = option(
        False, switch, "you vouch that this graph shares no node with any that the model has seen"
    )
    fresh: bool = option(False, switch, "never answer from the cache, even without max_epsilon")
    max_epsilon: float | None = option(
        None, positive, "the total that the model may have spent; a charged release needs it"
    )
    reuse: bool = option(
        False, switch, "under max_epsilon, give a cached answer, which shows that nothing changed"
    )
    new_ledger: bool = option(
        False, switch, "begin a private file; you vouch that only the training has released so far"
    )
    new_categories: bool = option(
        False, switch, "a category that the model lacks is new, and none of its own renamed"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fresh and self.reuse:
            raise InputError("give fresh or reuse, not both")


@executed_as_configured
def predict(
    graph: Graph,
    config: PredictConfig,
    *,
    method: Any = None,
    out: str | os.PathLike[str] | None = None,
) -> Results:
    """Predicts every node's class. Only votes read labels, and only the `known_labels`.

    Without `max_epsilon` a private model spends nothing: it answers from its private file, or
    refuses. With it, each call is a new release within that total, unless `reuse` finds a cached
    one. A release's noise comes from the system's entropy, and it is written to the ledger before
    it is returned. A query that would void the model's guarantee is refused.

    A node-private model's predictions are private: each row may go only to its own node.

    The tables are `predictions`, by node; `summary`, one row with the epsilon spent so far;
    and for a private model `guarantees`. A model of your own needs `method`, as in `load_model`.

    Examples:
        >>> graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))
        >>> trained = jgnnmi.train(graph, jgnnmi.TrainConfig(models="gcn", repeats=1), out="gcn")
        >>> config = PredictConfig(model="gcn/" + trained.summary["saved_model"][0])
        >>> len(predict(graph, config).tables["predictions"])
        200
    """
    require_one_host("predict")
    folder, notes = Path(config.model).expanduser().resolve(), Notes()
    file = Path(config.private_file or default_private_file(folder)).expanduser()
    model, digest = open_model(folder, method, file)
    if model.guarantee and model.guarantee.charges_queries:
        _check_ledger_exists(file, model.guarantee, config)
    else:
        _check_budget(model.guarantee, config)
    graph = in_models_terms(model, graph, notes.warn, config.new_categories)
    refuse_degree_features(graph, model.name, model.guarantee)
    if config.known_labels is not None and not model.method.reads_labels:
        notes.warn(f"known_labels changes nothing, since {model.name} reads no label")
    # Without known labels, a model that reads them can give only the training's cached answer.
    named = config.known_labels is not None
    known = known_to(model, graph, config.known_labels) if named else None
    # Under a budget the cache is not used unasked: a repeated answer shows that nothing changed.
    may_reuse = config.reuse or (config.max_epsilon is None and not config.fresh)

    def query() -> np.ndarray:
        trained = model.method, with_scaling(model.weights, model.scaling), model.guarantee
        labels = known if named else known_to(model, graph, None)
        asked = QueryGraph(graph.adjacency), Secret.from_entropy(), labels
        ((_, logits),) = stream([Querier(graph).job(None, *trained, *asked)])
        return logits[: graph.num_nodes]

    def work(*_: Any) -> Results:
        guarantee = model.guarantee
        gaps = list(query_gaps(guarantee, graph)) if guarantee else []
        if not (guarantee and guarantee.charges_queries):
            _refuse_gaps(guarantee, gaps)
            return _tabulate(graph, model, _with_gaps(guarantee, gaps), query(), False, notes)
        with locked(file):
            _check_ledger_exists(file, guarantee, config)  # again, now that no query can race
            ledger = read_ledger(file, digest) if file.exists() else Ledger(digest)
            logits = cached = ledger.logits_for(graph, known) if may_reuse else None
            if logits is None:
                if not ledger.gaps:
                    _refuse_gaps(guarantee, gaps)
                _check_degree(graph, guarantee, config, notes)
                _check_release(graph, guarantee, ledger, config)
                logits, kind = query(), "disjoint" if config.disjoint else "overlapping"
                ledger = ledger.with_release(graph, logits, kind, gaps, known)
                write_ledger(file, ledger)
            elif model.method.reads_labels and not named:
                notes.tell("this is the training's answer, in which its training labels voted")
        spent = _with_gaps(_charged(guarantee, ledger, notes), ledger.gaps)
        return _tabulate(graph, model, spent, logits, cached is not None, notes)

    flags = {**graph_flags(graph), "model": folder}
    return run_in_folder(out, "predict", config, work, [graph], flags, resumable=False)


def _check_ledger_exists(file: Path, guarantee: Guarantee, config: PredictConfig) -> None:
    if config.new_ledger and file.exists():
        raise InputError(f"{file} exists and is never begun anew, so leave out new_ledger")
    if not (file.exists() or config.new_ledger) and guarantee.epsilon < math.inf:
        raise InputError(
            f"the model's ledger, {file}, does not exist, so what it has spent is not known. Give "
            "its private_file; or new_ledger, if no copy of the model has answered a query"
        )


def _refuse_gaps(guarantee: Guarantee | None, gaps: Sequence[str]) -> None:
    if gaps and guarantee and guarantee.end_to_end:
        raise InputError(
            "this query would void the model's guarantee, so nothing was answered or charged. "
            + " ".join(gaps)
        )


def _check_release(graph: Graph, trained: Guarantee, ledger: Ledger, config: PredictConfig) -> None:
    if config.disjoint and ledger.has_seen(graph):
        raise InputError(
            f"{graph.name} is not disjoint: the model has seen this very graph. Leave out "
            "disjoint, and give reuse if a cached answer will do"
        )
    before = dataclasses.replace(trained, releases=ledger.charged)
    after = before if config.disjoint else before.after_queries(1)
    if config.max_epsilon is None and not config.disjoint and before.epsilon < math.inf:
        raise InputError(
            f"this answer is a new release, and would take the model's epsilon from "
            f"{before.epsilon:.3f} to {after.epsilon:.3f}; nothing was answered or charged. Give "
            "max_epsilon, the total that you allow"
        )
    _check_budget(after, config)


def _check_budget(spent: Guarantee | None, config: PredictConfig) -> None:
    epsilon = spent.epsilon if spent else math.inf
    if config.max_epsilon is not None and epsilon > config.max_epsilon * (1 + 1e-9):
        raise InputError(
            f"with this answer the model will have spent an epsilon of {epsilon:.3f}, over the "
            f"max_epsilon of {config.max_epsilon:g}; nothing was answered or charged"
        )


def _with_gaps(given: Guarantee | None, gaps: Sequence[str]) -> Guarantee | None:
    return given and dataclasses.replace(given, gaps=tuple(dict.fromkeys([*given.gaps, *gaps])))


def _charged(guarantee: Guarantee, ledger: Ledger, notes: Notes) -> Guarantee:
    caveats = []
    # A model that was trained as a study's target has a private file, and no answer in it.
    if not (ledger.has("training") or ledger.training):
        caveats.append(
            "The training's private file was not found, so this ledger began later; it counts the "
            "training's release, and none made through another copy of the model."
        )
        notes.tell(caveats[-1].removesuffix("."))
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


def _audience(guarantee: Guarantee | None) -> str:
    """Who may see a row. Node privacy hides a node from all rows but its own."""
    if not (guarantee and guarantee.for_release):
        return OWNER
    return OWN_NODE if guarantee.unit == NODE else PUBLIC


def _tabulate(
    graph: Graph,
    model: SavedModel,
    guarantee: Guarantee | None,
    logits: np.ndarray,
    cached: bool,
    notes: Notes,
) -> Results:
    classes = predicted_classes(logits)
    if count := np.sum(classes == UNLABELLED):
        notes.warn(f"the outputs of {count} nodes overflow, so their prediction is {UNLABELLED}")
    audience = _audience(guarantee)
    if audience == PUBLIC:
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
    for name in tables.keys() & {"summary", "guarantees"}:
        tables[name] = tables[name].assign(for_release=audience == PUBLIC, audience=audience)
    if guarantee and model.others is None:
        for table in tables.values():
            table[table.columns.intersection(["epsilon_joint", "delta_joint"])] = np.nan
    elif model.others:
        notes.tell("epsilon_joint counts the training's other models, but no later query of them")
    return Results(tables, notes.texts())
