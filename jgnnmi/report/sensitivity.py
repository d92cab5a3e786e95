"""What a test that found little could have found."""

import math
from typing import NamedTuple

import pandas as pd

from jgnnmi.metrics.power import least_auc, least_tpr
from jgnnmi.report.selection import VIEW, highest, matching
from jgnnmi.results.tables import Results


class Sensitivity(NamedTuple):
    """The scored sample, the least figures that it would show, and the planted leak's best row."""

    members: int
    non_members: int
    auc: float
    tpr: float
    planted: pd.Series | None


def sensitivity_of(results: Results, cell: pd.Series) -> Sensitivity:
    """`results` are labelled, and `cell` is a row of their summary."""
    runs = matching(results.runs, cell)
    own = runs[runs["attack"] == cell["attack"]]
    members, others = (int(own[name].min()) for name in ("scored_members", "scored_non_members"))
    splits, planted = (
        max(int(cell["splits"]), 1),
        matching(results.tables.get("planted"), cell, VIEW[:-1]),
    )
    auc = least_auc(members, others, splits, cell.get("auc_std", math.nan))
    tpr = least_tpr(members, others, splits)
    return Sensitivity(members, others, auc, tpr, highest(planted) if len(planted) else None)


def could_have_found(found: Sensitivity) -> str:
    tpr = "no TPR at 1% FPR" if math.isnan(found.tpr) else f"a TPR of {found.tpr:.1%} at 1% FPR"
    text = (
        f"This sample would have shown an AUC of {found.auc:.2f} or more four times out of five, "
        f"and {tpr}."
    )
    if (planted := found.planted) is None:
        return f"{text} No planted leak was tried."
    verb = "found" if planted["found"] else "did not find"
    return (
        f"{text} With the members' answers moved toward their labels by half a deviation, the "
        f"same attacks {verb} that planted leak, with an AUC of {planted['auc']:.2f}."
    )
