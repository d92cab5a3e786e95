"""GAP's Table 2 and Figure 6 (Sajadmanesh et al., USENIX Security 2023) beside ours.

The grids and the choice among them are those of the authors' public code, sisaman/GAP.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd

from jgnnmi.commands.published import published
from jgnnmi.commands.train import TrainConfig, plan_training
from jgnnmi.data.graph import Graph
from jgnnmi.data.load import is_present
from jgnnmi.engine.driver import Plan
from jgnnmi.errors import InputError
from jgnnmi.methods.family import ABLATIONS
from jgnnmi.results.tables import Results, joined_tables


class _Protocol(NamedTuple):
    """What the paper calls a graph, and the settings that it gives that graph alone."""

    graph: str
    edge_delta: float
    node_delta: float
    batch_size: int


_SCHOOL, _STAND_IN = "facebook100/UIllinois20", "facebook100/Berkeley13"
_FACEBOOK = _Protocol("Facebook", 1e-7, 1e-5, 256)
_GRAPHS = {
    _SCHOOL: _FACEBOOK,
    _STAND_IN: _FACEBOOK,
    "reddit": _Protocol("Reddit", 1e-8, 1e-5, 2048),
    "ogbn-products": _Protocol("Amazon", 1e-8, 1e-7, 4096),
}
_HOPS, _DEGREES = (1, 2, 3, 4, 5), (100, 200, 300, 400)
_EDGE_EPSILONS, _NODE_EPSILONS = (0.1, 0.2, 0.5, 1, 2, 4, 8), (1, 2, 4, 8, 16)
# Each method's budgets, and its grid.
_METHODS: dict[str, tuple[tuple[float, ...], dict[str, Any]]] = {
    "gap_inf": ((), {"hops": _HOPS}),
    "sage_inf": ((), {"hops": _HOPS}),
    "gap_edp": (_EDGE_EPSILONS, {"hops": _HOPS}),
    "sage_edp": (_EDGE_EPSILONS, {"hops": _HOPS}),
    "mlp": ((), {"layers": 3}),
    "gap_ndp": (_NODE_EPSILONS, {"hops": _HOPS, "max_degree": _DEGREES}),
    "sage_ndp": (_NODE_EPSILONS, {"max_degree": _DEGREES}),
    "mlp_dp": (_NODE_EPSILONS, {"layers": 3}),
}
_CELL = ["dataset", "model", "epsilon"]

CHOICES = {
    "datasets": tuple(_GRAPHS),
    "models": tuple(_METHODS),
    "epsilons": tuple(sorted({*_EDGE_EPSILONS, *_NODE_EPSILONS})),
}
DEFAULTS = CHOICES | {"datasets": None, "repeats": 10}


def present_graphs(data_dir: str | None) -> tuple[str, ...]:
    """Nothing is downloaded unless it is asked for by name: two of them take gigabytes."""
    found = [name for name in _GRAPHS if is_present(name, data_dir)]
    if not found:
        raise InputError(
            f"none of GAP's graphs is in data_dir. Name one in datasets: {_STAND_IN} is then "
            f"downloaded, and for {_SCHOOL}, reddit and ogbn-products you are told the files"
        )
    return tuple(name for name in found if name != _STAND_IN or _SCHOOL not in found)


def plan(name: str, graph: Graph, given: Mapping[str, Any]) -> Plan:
    if not (configs := list(_configs(_GRAPHS[name], given))):
        raise InputError("the paper has none of these models at these epsilons")
    return plan_training(graph, configs)


def _configs(protocol: _Protocol, given: Mapping[str, Any]) -> Iterator[TrainConfig]:
    shared = {name: value for name, value in given.items() if name not in CHOICES}
    by_level: dict[Any, dict[str, Any]] = {
        _EDGE_EPSILONS: {"delta": protocol.edge_delta, "edge_unit": "directed"},
        _NODE_EPSILONS: {
            "delta": protocol.node_delta,
            "accountant": "rdp_improved",
            "batch_size": protocol.batch_size,
        },
    }
    for model in given["models"]:
        budgets, grid = _METHODS[model]
        if not budgets:
            yield TrainConfig(models=(model,), **grid, **shared)
        elif epsilons := tuple(each for each in budgets if each in given["epsilons"]):
            yield TrainConfig(
                models=(model,), epsilons=epsilons, **by_level[budgets], **grid, **shared
            )


def beside_published(trainings: Mapping[str, Results]) -> Results:
    tables = joined_tables(trainings.values())
    grid, notes = tables["summary"], [note for each in trainings.values() for note in each.notes]
    names = {results.summary["dataset"].iloc[0]: name for name, results in trainings.items()}
    summary = _chosen(grid)
    summary["graph"] = [_GRAPHS[names[each]].graph for each in summary["dataset"]]
    summary["stand_in"] = summary["dataset"].map(names) == _STAND_IN
    keys = ["graph", "model", "epsilon"]
    summary = summary.merge(published("gap_table_2.csv", keys), "left", on=keys)
    summary["test_acc_difference"] = summary["test_acc"] - summary["published_test_acc"]
    if summary["stand_in"].any():
        notes.append(
            f"{_STAND_IN} stands in for the paper's {_SCHOOL}; it is another school, so its "
            "figures need not match the published ones"
        )
    if (summary["epsilon"] < math.inf).any():
        notes.append(
            "as in the paper, an epsilon is for one training and leaves out the choice of "
            "settings, and at edge level it protects one direction of an edge"
        )
    table_2 = summary.dropna(subset="published_test_acc").reset_index(drop=True)
    return Results(tables | {"summary": summary, "table_2": table_2, "grid": grid}, tuple(notes))


def _chosen(grid: pd.DataFrame) -> pd.DataFrame:
    """Each cell's best settings on the validation nodes; for `sage_ndp`, on the training nodes."""
    merit = grid["val_acc"].where(grid["model"] != "sage_ndp", grid["train_acc"]).fillna(-1)
    best = merit.groupby([grid[name] for name in _CELL], sort=False).idxmax()
    chosen = grid.loc[best].reset_index(drop=True)
    return chosen.rename(columns={name: f"chosen_{name}" for name in ABLATIONS})
