"""For a reader who is no specialist: the verdict, who is most exposed, and what to do next."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from jgnnmi.report.guarantee_findings import link_findings
from jgnnmi.report.labels import SPLIT, VIEW, counted, groups, real_attacks, target_name
from jgnnmi.report.membership_findings import beside, best_control, matches
from jgnnmi.results.caveats import understated, untried, why_not_cleared
from jgnnmi.results.tables import CELL, Results, strongest_of
from jgnnmi.results.variants import labelled

Findings = Iterator[tuple[str, str]]

VERDICT, EXPOSED, NEXT, GATE = "The verdict", "Who is most exposed", "What to do next", "The gate"
UNSURE = "The sample is too small to say whether the model gives away who was in its training data."

_MUCH_AUC, _MUCH_TPR, _SOME_AUC, _SOME_TPR = 0.75, 0.1, 0.55, 0.03
_FPR, _POINT = 0.01, 0.01
_FEWEST_IN_A_GROUP, _CLEAR = 10, 3  # nodes; standard errors, since the highest of many is taken
_NEIGHBOURS = {
    "0 to 0.25": "whose neighbours are nearly all of other classes",
    "0.25 to 0.5": "whose neighbours are mostly of other classes",
    "0.5 to 0.75": "with a quarter to a half of their neighbours in other classes",
    "0.75 to 1": "whose neighbours are nearly all of their own class",
    "no neighbour": "with no labelled neighbour",
}


def membership_in_short(results: Results) -> Findings:
    results = labelled(results)
    cells = real_attacks(results.summary).dropna(subset="auc")
    # A folder of format 1 does not say.
    cells = cells.assign(target_at_chance=cells.get("target_at_chance", False))
    cells = cells.astype({"target_at_chance": "boolean"}).fillna({"target_at_chance": False})
    if not cells.empty:
        best = strongest_of(cells)
        if not how_much(best, beside(cells, best)) and how_much(best, cells):
            best = _beyond_luck(best, cells).iloc[0]  # another model leaks, at a low FPR alone
        yield VERDICT, _verdict(results, cells, best)
    yield from gate_findings(results)
    if not cells.empty:
        yield from exposure(results, best)
        yield NEXT, _next_step(results, cells, best)


def links_in_short(results: Results) -> Findings:
    yield from gate_findings(results)
    yield from link_findings(results)


def leak_in_words(cell: Any) -> str:
    """What its attack achieves."""
    picks = (
        f"Shown one member and one outsider, the best attack picks the member {cell['auc']:.0%} of "
        f"the time{likely(cell, 'auc')}, where guessing gets 50%."
    )
    if not cell["tpr_at_1pct_resolved"]:
        return picks
    return f"{picks} It exposes {_share_exposed(cell)} while accusing 1% of the outsiders."


def likely(cell: Any, figure: str) -> str:
    """Its 95% interval, if it has one."""
    low, high = cell[f"{figure}_low"], cell[f"{figure}_high"]
    return "" if math.isnan(low) else f" (likely {low:.0%} to {high:.0%})"


def _share_exposed(cell: Any) -> str:
    return f"{cell['tpr_at_1pct']:.0%} of the members{likely(cell, 'tpr_at_1pct')}"


def _resolved_tpr(cell: pd.Series) -> float:
    return cell["tpr_at_1pct"] if cell["tpr_at_1pct_resolved"] else 0


def _exposing_more(cell: pd.Series, rivals: pd.DataFrame) -> pd.DataFrame:
    """Highest first. The best attack is chosen by its AUC, so another may have the higher TPR."""
    least = max(_resolved_tpr(cell), _FPR) + _POINT
    more = rivals["tpr_at_1pct_resolved"] & (rivals["tpr_at_1pct"] >= least)
    return rivals[more].sort_values("tpr_at_1pct", ascending=False, kind="stable")


def _beyond_luck(cell: pd.Series, rivals: pd.DataFrame) -> pd.DataFrame:
    more = _exposing_more(cell, rivals)
    return more[~(more["tpr_at_1pct_low"] <= _FPR)]


def rival_in_words(cell: pd.Series, rivals: pd.DataFrame, named: bool = False) -> str:
    """A further sentence, or nothing. `named` says which model the rival attacked."""
    if (more := _exposing_more(cell, rivals)).empty:
        return ""
    rival = more.iloc[0]
    target = f" on {_short_name(rival)}" if named else ""
    return f" The attack {rival['attack']}{target} exposes more: {_share_exposed(rival)}."


def how_much(cell: pd.Series, rivals: pd.DataFrame) -> str:
    """`much`, `some`, or nothing."""
    tpr = max([_resolved_tpr(cell), *_beyond_luck(cell, rivals)["tpr_at_1pct"]])
    if cell["auc"] >= _MUCH_AUC or tpr >= _MUCH_TPR:
        return "much"
    return "some" * bool(cell["auc"] >= _SOME_AUC or tpr >= _SOME_TPR or cell["auc_low"] > 0.5)


def is_unsure(cell: pd.Series, rivals: pd.DataFrame) -> bool:
    """Whether the intervals allow both for no leak at all and for one that counts."""
    every = pd.concat([rivals, cell.to_frame().T])
    exposes = every["tpr_at_1pct_resolved"].astype(bool) & (every["tpr_at_1pct_low"] > _FPR)
    if (every["auc_low"] > 0.5).any() or exposes.any() or math.isnan(cell["auc_low"]):
        return False
    return bool(how_much(cell, rivals) or cell["auc_high"] >= _MUCH_AUC)


def _verdict(results: Results, cells: pd.DataFrame, best: pd.Series) -> str:
    own = beside(cells, best)
    several = len(cells.drop_duplicates(VIEW)) > 1
    model = f"Of the models tried, {_short_name(best)}" if several else "The model"
    control, unsure = best_control(results, best), is_unsure(best, own)
    amount = "" if unsure else how_much(best, own)
    matched = control is not None and matches(control, best)
    if unsure and not best["target_at_chance"] and not why_not_cleared(results):
        first = UNSURE
    elif amount and matched and how_much(control, own[:0]) in (amount, "much"):
        first = "The members can be told apart, but the way they were chosen does that alone."
    elif amount and (control is None or best["auc"] - 0.5 > 2 * (control["auc"] - 0.5)):
        first = f"{model} gives away {amount} of who was in its training data."
    elif amount:
        first = (
            f"{model} and the way that its members were chosen give away {amount} of who they are."
        )
    elif best["target_at_chance"] or "doubts" in results.tables:
        first = "There is none, for the reason above: a low figure here clears nothing."
    elif untried(results):
        first = "There is none: without the strong attacks, a low figure clears nothing."
    else:
        first = "These attacks could not tell who was in the training data. That proves no privacy."
    leak = leak_in_words(best) + rival_in_words(best, cells, named=several)
    lines = [f"{first} {leak}", *_retrained(results, best)]
    lines += [f"The leak may be far larger: {reason}." for reason in untried(results)]
    lines += [f"The leak may be larger: {reason}." for reason in understated(results)]
    if not (untried(results) or cells["shadows"].any()):
        lines.append("No attack had shadow models, and with those the leak is often larger.")
    return "\n".join(lines)


def _short_name(cell: pd.Series) -> str:
    return target_name(cell.drop("edge_access", errors="ignore"))


def _retrained(results: Results, best: pd.Series) -> Iterator[str]:
    if len(others := beside(results.tables.get("retrained"), best)):
        row = others.loc[others["auc"].idxmax()]
        attack = "it" if row["attack"] == best["attack"] else f"the attack {row['attack']}"
        yield (
            "Trained again, a model leaks differently: in "
            f"{counted(row['trainings'], 'other training')} {attack} exposed "
            f"{row['tpr_at_1pct_min']:.0%} to {row['tpr_at_1pct_max']:.0%}, and picked rightly "
            f"{row['auc_min']:.0%} to {row['auc_max']:.0%} of the time."
        )


def gate_findings(results: Results) -> Findings:
    gates = labelled(results).tables.get("gates")
    if gates is None:
        return
    lines = []
    for _, rows in groups(gates, ["figure"]):
        row = rows.sort_values(["passed", "value"], ascending=[True, False]).iloc[0]
        name = {"auc": "AUC", "tpr_at_1pct": "TPR"}[row["figure"]]
        figures = (
            f"The {name} of {row['attack']} is {row['value']:.3f}, and the limit {row['limit']:g}."
        )
        close = ""
        if (rows["value_high"] > row["limit"]).any():  # an earlier release passed such a gate
            close = " Its interval reaches over the limit."
        failed = f"Failed for {_short_name(row)}: {row['reason']}. {figures}"
        lines.append(f"Passed. {figures}{close}" if row["passed"] else failed)
    yield GATE, "\n".join(lines)


def exposure(results: Results, cell: pd.Series) -> Findings:
    """The group whose members are exposed most clearly more often than the others."""
    table = results.tables.get("risk_groups")
    if table is None or not cell["tpr_at_1pct_resolved"]:
        return
    own = beside(table, cell)
    own = own[own["attack"] == (cell.get("chosen") or cell[CELL[-1]]).split()[0]]
    if own.empty:
        return
    counts = own[["nodes", "times"]].assign(flags=own["exposed"] * own["times"])
    rest = counts.groupby(own["by"]).transform("sum") - counts
    own = own.assign(others=rest["flags"] / rest["times"])
    usual = (counts["flags"] + rest["flags"]) / (counts["times"] + rest["times"])
    error = (usual * (1 - usual) * (1 / own["nodes"] + 1 / rest["nodes"])) ** 0.5
    clear = own[
        (own["nodes"] >= _FEWEST_IN_A_GROUP) & (own["exposed"] - own["others"] > _CLEAR * error)
    ]
    if clear.empty:
        yield EXPOSED, "No group of members stands out, by class, by neighbours or by their number."
        return
    top = clear.loc[clear["exposed"].idxmax()]
    yield (
        EXPOSED,
        f"Members {_described(results, top)}: {top['exposed']:.0%} of them were exposed, against "
        f"{top['others']:.0%} of the other members. risk.csv lists each.",
    )


def _described(results: Results, group: pd.Series) -> str:
    name = group["group"]
    if group["by"] == "homophily":
        return _NEIGHBOURS[name]
    if group["by"] == "degree":
        return {"0": "with no link", "1": "with one link"}.get(name, f"with {name} links")
    classes = results.tables.get("class_coverage", pd.DataFrame(columns=["class", "class_name"]))
    names = dict(zip(classes["class"].astype(str), classes["class_name"], strict=True))
    return f"of the class {names.get(name, name)}"


def _next_step(results: Results, cells: pd.DataFrame, best: pd.Series) -> str:
    if best["target_at_chance"]:
        return "First make the model learn: check its labels, its features and its settings."
    strongest = cells.sort_values("auc", ascending=False, kind="stable").drop_duplicates(VIEW)
    rivals = strongest[
        (strongest[[*SPLIT, "edge_access"]] == best[[*SPLIT, "edge_access"]]).all(axis=1)
    ]
    rivals = rivals[~rivals["target_at_chance"]]
    lines = []
    if len(rivals) and rivals["auc"].iloc[-1] < best["auc"] - 0.02:
        least = rivals.iloc[-1]
        cost = f"accuracy is {least['test_acc']:.1%}, against {best['test_acc']:.1%}"
        if math.isnan(least["test_acc"]):
            cost = f"utility is {least.get('utility'):.3g}, against {best.get('utility'):.3g}"
        lines.append(f"Here {_short_name(least)} leaked least, at {least['auc']:.0%}; its {cost}.")
    if untried(results) or not cells["shadows"].any():
        shadows = ", with --models or your training function" * (best["model"] == "audited")
        lines.append(f"Measure the leak in full with --attacks=strongest{shadows}.")
    lines.append(
        "`jgnnmi harden` finds the change that lowers it most, and what accuracy that costs."
    )
    return " ".join(lines)
