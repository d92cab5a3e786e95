"""From a study of models that unlearn to the tables of `deletion`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.attributes import FEWEST_IN_A_GROUP
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.driver import Plan
from jgnnmi.engine.gates import gate_table
from jgnnmi.methods.unlearning import MOST_IN_CONTROL, RETRAIN
from jgnnmi.results.tables import Results, strongest_of

OLDER, REMAINING = "older_model", "remaining"

_KEPT = ("summary", "runs", "roc", "risk", "planted", "attacker", "settings", "task")
_ENDS = ("", "_low", "_high")


def deletion_results(plan: Plan, found: Results, limits: Mapping[str, float]) -> Results:
    """The older model is attacked apart. It knows the deleted examples, so no gate judges it."""
    ways = pd.DataFrame(_way(plan, cell, found.tables) for cell in plan.cells)
    control, notes = ways.iloc[-1], plan.notes
    if control["auc_low"] > MOST_IN_CONTROL and not control["is_real"]:
        notes.doubt(
            "the deleted examples are found even after training anew, so a training carries "
            "something over from an earlier one, or reads more than it is given"
        )
    if (
        not (ways["auc_with_older_low"].dropna() > 0.5).any()
        and ways["auc_with_older"].notna().any()
    ):
        notes.doubt(
            "the attacks do not find these examples even in the model from before the deletion: "
            "either it hardly remembers any, or its training ignores what it is given"
        )
    tables = {name: table for name, table in found.tables.items() if name in _KEPT}
    tables |= {
        name: t[t["attack"] != OLDER].reset_index(drop=True)
        for name, t in tables.items()
        if "attack" in t
    }
    tables |= {"deletion": ways} | notes.tables()
    summary = tables["summary"]
    judged = summary[summary["unlearning"] != RETRAIN] if len(ways) > 1 else summary
    return Results(tables | gate_table(tables | {"summary": judged}, limits), notes.texts())


def _way(plan: Plan, cell: Cell, tables: Mapping[str, pd.DataFrame]) -> dict[str, Any]:
    way = cell.varied["unlearning"]
    summary, runs = (t[t["unlearning"] == way] for t in (tables["summary"], tables["runs"]))
    is_real = any(target.supplied for target in plan.targets if target.cell is cell)
    best = strongest_of(summary[summary["attack"] != OLDER])
    older = summary[(summary["attack"] == OLDER) & (not is_real)]
    # Every shadow has the remaining members, so only attacks without shadows can judge those.
    remaining = tables.get("canaries", summary[:0])
    remaining = remaining[
        remaining["attack"].isin(["loss", "leave_one_out"]) & (remaining["unlearning"] == way)
    ]
    measurement: Any = plan.measurement
    others = plan.targets[0].split.members[measurement.keeping.canaries[REMAINING]]
    if min(others.sum(), (~others).sum()) < FEWEST_IN_A_GROUP:
        remaining = remaining[:0]
    return {
        **best.filter(["dataset", "model", "unlearning", "attack", "test_acc", "utility"]),
        **best.filter(regex="^(auc|tpr_at_1pct)(|_low|_high|_resolved)$"),
        "cost": _cost(plan, cell),
        **_of_highest("auc_with_older", older),
        **_of_highest("remaining_auc", remaining),
        "deleted": runs["scored_members"].max(),
        "never_seen": runs["scored_non_members"].min(),
        "is_real": is_real,
        "synthetic": best["synthetic"],
    }


def _of_highest(name: str, rows: pd.DataFrame) -> dict[str, float]:
    rows = rows.dropna(subset="auc")
    row = rows.loc[rows["auc"].idxmax()] if len(rows) else {}
    return {name + end: row.get(f"auc{end}", math.nan) for end in _ENDS}


def _cost(plan: Plan, cell: Cell) -> float:
    """As a share of one training. That of a user's function is from its shadows' times."""
    method: Any = cell.method
    if not method.own:
        return float(method.cost)

    def seconds(cell: Cell) -> float:
        cases = plan.measurement.cases  # type: ignore[attr-defined]
        pool = next(case.shadows for target, case in cases.items() if target.cell is cell)
        times = [plan.trainer.kept_seconds(target) for target in pool.planned("shadow", 4)[:4]]
        return float(np.median(np.array(times, float)))

    # Each shadow of `retrain` is two trainings.
    return max(0.0, 2 * seconds(cell) / seconds(plan.cells[-1]) - 1)
