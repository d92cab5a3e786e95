"""From what the attacks found on each target to a study's tables."""

import collections
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.registry import STRONGEST
from jgnnmi.data.graph import Graph, node_ids
from jgnnmi.engine.attack_plan import ADDED
from jgnnmi.metrics.intervals import student_estimate
from jgnnmi.metrics.risk import Risk
from jgnnmi.metrics.roc import CURVE_FPRS
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import CELL, TARGET, summarise_added, summarise_study
from jgnnmi.tasks import Task


def attack_tables(
    task: Task, pieces: Iterable[Piece], with_strongest: bool
) -> dict[str, pd.DataFrame]:
    """`summary`, `runs`, `roc`, the signals and risks, and `added` where the trials measure it."""
    graph = task.examples
    rows, halves, canaries, signals, scores, planted = [], [], [], [], [], []
    risks: dict[tuple[Any, ...], Risk] = collections.defaultdict(lambda: Risk(graph.num_nodes))
    for facts, arrays in pieces:
        rows += facts["rows"]
        halves += facts["halves"]
        canaries += facts["canaries"]
        planted += facts["planted"]
        scores += [
            _scores_of(task, row, arrays[f"scores/{place}"])
            for place, row in enumerate(facts["rows"])
            if f"scores/{place}" in arrays
        ]
        target = tuple(rows[-1][name] for name in TARGET)
        for place, view in enumerate(facts["risks"]):
            risks[*target, *view].sums += arrays[f"risk/{place}"]
            risks[*target, *view].bins += arrays[f"bins/{place}"]
        found = {k.removeprefix("signal/"): v for k, v in arrays.items() if k.startswith("signal/")}
        if found:
            signals.append((rows[-1], found))

    every = pd.DataFrame(rows)
    every = every[[*CELL, *every.columns.drop(list(CELL))]]
    runs = every[every.pop("shown")].reset_index(drop=True)
    if with_strongest:
        real = runs[~runs["control"]]
        best = (
            strongest_runs(pd.DataFrame(halves), "half")
            if halves
            else strongest_runs(real, "split")
        )
        runs = pd.concat([best[[*runs, "chosen"]], runs.assign(chosen="")], ignore_index=True)
    curves = _mean_curves(runs)
    tables = {"summary": summarise_study(runs), "runs": runs.drop(columns="curve"), **curves}
    tables |= _risk_tables(task, risks) | _signal_tables(graph, signals)
    tables |= {"scores": pd.concat(scores, ignore_index=True)} if scores else {}
    tables |= {"planted": pd.DataFrame(planted).drop(columns=["split", "seed"])} if planted else {}
    tables |= {"canaries": _canary_table(pd.DataFrame(canaries))} if canaries else {}
    return tables | ({"added": summarise_added(every)} if (every["attack"] == ADDED).any() else {})


def strongest_runs(runs: pd.DataFrame, fold: str) -> pd.DataFrame:
    """For each cell and fold, the runs of the attack with the highest AUC on the other folds."""
    chosen = []
    for _, cell in runs.groupby(list(CELL[:-1]), sort=False):
        aucs = cell.groupby([fold, "attack"], sort=False)["auc"].mean().unstack()
        for held_out in aucs.index:
            best = aucs.drop(held_out).mean().fillna(-1).idxmax()
            chosen.append(cell[(cell[fold] == held_out) & (cell["attack"] == best)])
    found = pd.concat(chosen)
    return found.assign(chosen=found["attack"], attack=STRONGEST)


def retrained_table(pieces: Iterable[Piece]) -> dict[str, pd.DataFrame]:
    """`retrained` by its name: how each attack's figures vary over trainings of one recipe."""
    rows = [row for piece in pieces for row in piece.facts["rows"] if not row["diverged"]]
    if not rows:
        return {}
    each = pd.DataFrame(rows).groupby([*CELL, "split"], sort=False)[["auc", "tpr_at_1pct"]].mean()
    cells = each.groupby(list(CELL), sort=False)
    table = cells.agg(["mean", "std", "min", "max"])
    table.columns = [f"{figure}_{kind}".removesuffix("_mean") for figure, kind in table.columns]
    return {"retrained": table.assign(trainings=cells.size()).reset_index()}


def _canary_table(rows: pd.DataFrame) -> pd.DataFrame:
    keys = [*CELL, "kind", "nodes"]
    return pd.DataFrame(
        dict(zip(keys, names, strict=True))
        | student_estimate(own["auc"].to_numpy(), (0, 1)).columns("auc")
        for names, own in rows.groupby(keys, sort=False)
    )


def _scores_of(task: Task, run: dict[str, Any], kept: np.ndarray) -> pd.DataFrame:
    nodes, members, scores = kept[:, kept[0].argsort()]
    names = {name: run[name] for name in (*CELL, "blind_of", "split", "seed", "attack_split")}
    names[task.example] = node_ids(task.examples)[nodes.astype(int)]
    return pd.DataFrame(names | {"member": members.astype(bool), "score": scores})


def _mean_curves(runs: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The mean TPR at each FPR that every run of the cell has enough non-members for."""
    keys, rows = [*CELL, "blind_of", "control"], []
    for names, cell in runs[~runs["diverged"]].groupby(keys, sort=False):
        means = np.mean(cell["curve"].tolist(), axis=0)
        resolved = CURVE_FPRS * cell["scored_non_members"].min() >= 1
        rows += [
            (*names, *point) for point in zip(CURVE_FPRS[resolved], means[resolved], strict=True)
        ]
    return {"roc": pd.DataFrame(rows, columns=[*keys, "fpr", "tpr"])} if rows else {}


def _risk_tables(task: Task, risks: dict[tuple[Any, ...], Risk]) -> dict[str, pd.DataFrame]:
    if not risks:
        return {}
    facts, owners = task.facts(), task.owners()
    tables: dict[str, Callable[[Risk], pd.DataFrame]] = {
        "risk": lambda risk: risk.by_example(facts),
        "risk_groups": lambda risk: risk.by_group(facts),
        "calibration": Risk.by_bin,
    }
    if owners:
        tables["risk_users"] = lambda risk: risk.by_owner(*owners)
    found = {
        name: pd.concat({cell: table(risk) for cell, risk in risks.items()}, names=CELL)
        .reset_index(list(CELL))
        .reset_index(drop=True)
        for name, table in tables.items()
    }
    return {name: table for name, table in found.items() if len(table)}


def _signal_tables(
    graph: Graph, targets: Iterable[tuple[Mapping[str, Any], dict[str, np.ndarray]]]
) -> dict[str, pd.DataFrame]:
    """`node_signals`, a row a target and node, and `signals`, its summary for each side."""
    by_node, summary = [], []
    for row, signals in targets:
        names, members = {name: row[name] for name in TARGET}, signals["member"]
        values = {name: signals[name] for name in sorted(signals) if name != "member"}
        by_node.append(pd.DataFrame(names | {"node": node_ids(graph), "member": members} | values))
        for name, column in values.items():
            for side in (True, False):
                part = pd.Series(column[members == side], dtype=float)
                counts = {"nodes": part.count(), "left_out": part.isna().sum()}
                middle = {"mean": part.mean(), "median": part.dropna().median()}
                summary.append(names | {"signal": name, "member": side} | counts | middle)
    if not by_node:
        return {}
    return {"signals": pd.DataFrame(summary), "node_signals": pd.concat(by_node, ignore_index=True)}
