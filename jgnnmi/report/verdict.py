"""What a report opens with: the verdict, the gate, who is most exposed, and what to do next."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from jgnnmi.report.selection import (
    SPLIT,
    VIEW,
    best_control,
    class_names,
    does_as_well,
    example_of,
    groups,
    highest,
    matching,
    real_attacks,
    strongest_attacks,
)
from jgnnmi.report.sensitivity import could_have_found, sensitivity_of
from jgnnmi.report.wording import (
    NEXT,
    VERDICT,
    Findings,
    auc_and_tpr,
    column_name,
    counted,
    target_name,
    with_interval,
)
from jgnnmi.results.caveats import understated, untried, why_not_cleared
from jgnnmi.results.tables import Results, strongest_of
from jgnnmi.results.variants import labelled

UNSURE = "The sample is too small to say whether the model gives away who was in its training data."
NOT_FOUND = "These attacks could not tell who was in the training data. That proves no privacy."
LEARN_FIRST = "First make the model learn: check its labels, its features and its settings."
_NO_SHADOWS = "No attack had shadow models, and with those the leak is often larger."
_STAND_INS = (
    "Our own models stood in as shadows. True shadows, from the model's own training, may find "
    "more. On Cora's and CiteSeer's GCNs, 128 of them added about 0.02 to the AUC; they may add "
    "far more where the model is unlike a GCN, a GraphSAGE or a GAT."
)

_MUCH_AUC, _MUCH_TPR, _SOME_AUC, _SOME_TPR = 0.75, 0.1, 0.55, 0.03
_FPR, _POINT = 0.01, 0.01
_FEWEST_IN_A_GROUP = 10
_CLEAR = 3  # standard errors; more than the usual two, since the highest of many groups is taken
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
    # A folder of format 1 has no column target_at_chance.
    cells = cells.assign(target_at_chance=cells.get("target_at_chance", False))
    cells = cells.astype({"target_at_chance": "boolean"}).fillna({"target_at_chance": False})
    if not cells.empty:
        best = strongest_of(cells)
        if not how_much(best, matching(cells, best)) and how_much(best, cells):
            best = _beyond_luck(best, cells).iloc[0]  # another model leaks, but only at a low FPR
        yield VERDICT, in_own_words(results, _verdict(results, cells, best))
    yield from gate_findings(results)
    if not cells.empty:
        yield from exposure(results, best)
        yield from _query_graphs(results, cells, best)
        if steps := " ".join(_next_steps(results, cells, best)):
            yield NEXT, steps


def in_own_words(results: Results, verdict: str) -> str:
    example = example_of(results)
    return verdict if example == "node" else verdict.replace("who was", f"which {example}s were")


def _query_graphs(results: Results, cells: pd.DataFrame, best: pd.Series) -> Findings:
    own = strongest_attacks(matching(cells, best, VIEW[:-1]))
    if example_of(results) == "edge" and len(own) > 1:
        aucs = (f"{row['auc']:.2f} on {row['edge_access']}" for _, row in own.iterrows())
        yield "How the query graph changes the leak", f"The best AUC is {', '.join(aucs)}."


def best_attack(cell: pd.Series, rivals: pd.DataFrame, name_target: bool = False) -> str:
    more = higher_tpr(cell, rivals, name_target)
    return f"The best attack, {cell['attack']}, has {auc_and_tpr(cell)}.{more}"


def higher_tpr(cell: pd.Series, rivals: pd.DataFrame, name_target: bool = False) -> str:
    """A further sentence, if one of the rival attacks has a clearly higher TPR."""
    if (more := _exposing_more(cell, rivals)).empty:
        return ""
    rival = more.iloc[0]
    target = f" on {target_name(rival)}" if name_target else ""
    tpr = with_interval(rival, "tpr_at_1pct", ".0%")
    return f" The attack {rival['attack']}{target} exposes more: {tpr} at 1% FPR."


def caveats(results: Results) -> Iterator[str]:
    yield from (f"The leak may be far larger: {reason}." for reason in untried(results))
    yield from (f"The leak may be larger: {reason}." for reason in understated(results))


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


def how_much(cell: pd.Series, rivals: pd.DataFrame) -> str:
    """The size of the leak in a word: `much`, `some`, or empty."""
    tpr = max([_resolved_tpr(cell), *_beyond_luck(cell, rivals)["tpr_at_1pct"]])
    if cell["auc"] >= _MUCH_AUC or tpr >= _MUCH_TPR:
        return "much"
    return "some" if cell["auc"] >= _SOME_AUC or tpr >= _SOME_TPR or cell["auc_low"] > 0.5 else ""


def gives_away(amount: str) -> str:
    return f"gives away {amount} information about who was in its training data."


def is_unsure(cell: pd.Series, rivals: pd.DataFrame) -> bool:
    """Whether the intervals allow both for no leak at all and for one that counts."""
    every = pd.concat([rivals, cell.to_frame().T])
    exposes = every["tpr_at_1pct_resolved"].astype(bool) & (every["tpr_at_1pct_low"] > _FPR)
    if (every["auc_low"] > 0.5).any() or exposes.any() or math.isnan(cell["auc_low"]):
        return False
    return bool(how_much(cell, rivals) or cell["auc_high"] >= _MUCH_AUC)


def _verdict(results: Results, cells: pd.DataFrame, best: pd.Series) -> str:
    own = matching(cells, best)
    several = len(cells.drop_duplicates(VIEW)) > 1
    model = f"Of the models tried, {target_name(best)}" if several else "The model"
    control: Any = best_control(results, best)
    unsure = is_unsure(best, own)
    amount = "" if unsure else how_much(best, own)
    if unsure and not best["target_at_chance"] and not why_not_cleared(results):
        first = UNSURE
    elif amount and does_as_well(control, best) and how_much(control, own[:0]) in (amount, "much"):
        first = "The members can be told apart, but the way they were sampled is enough for that."
    elif amount and (control is None or best["auc"] - 0.5 > 2 * (control["auc"] - 0.5)):
        first = f"{model} {gives_away(amount)}"
    elif amount:
        first = f"{model}, together with the way its members were sampled, {gives_away(amount)}"
    elif best["target_at_chance"] or "doubts" in results.tables:
        first = 'No verdict can be given: a low figure here shows nothing; see "Read this first".'
    elif untried(results):
        first = "No verdict can be given: only the strong attacks can show that a leak is small."
    else:
        first = NOT_FOUND
    leak = best_attack(best, cells, name_target=several)
    lines = [f"{first} {leak}", *_retrained(results, best), *caveats(results)]
    if first in (NOT_FOUND, UNSURE):
        lines.insert(1, could_have_found(sensitivity_of(results, best)))
    if not (untried(results) or cells["shadows"].any()):
        has_stand_ins = (cells["attack"] == "stand_in").any()
        lines.append(_STAND_INS if has_stand_ins else _NO_SHADOWS)
    return "\n".join(lines)


def _retrained(results: Results, best: pd.Series) -> Iterator[str]:
    if len(others := matching(results.tables.get("retrained"), best)):
        row = highest(others)
        yield (
            f"Each training leaks differently: in {counted(row['trainings'], 'other training')}, "
            f"{row['attack']} had an AUC of {row['auc_min']:.2f} to {row['auc_max']:.2f}, and "
            f"exposed {row['tpr_at_1pct_min']:.0%} to {row['tpr_at_1pct_max']:.0%} of the members "
            "at 1% FPR."
        )


def gate_findings(results: Results) -> Findings:
    gates = labelled(results).tables.get("gates")
    if gates is None:
        return
    lines = []
    for _, rows in groups(gates, ["figure"]):
        row = rows.sort_values(["passed", "value"], ascending=[True, False]).iloc[0]
        name = row.get("person") or target_name(row)
        line = "Passed." if row["passed"] else f"Failed for {name}: {row['reason']}."
        line += (
            f" The {column_name(row['figure'])} of {row['attack']} is {row['value']:.3f}, and the "
            f"limit is {row['limit']:g}."
        )
        if row["passed"] and (rows["value_high"] > row["limit"]).any():  # in an earlier release
            line += " Its interval reaches over the limit."
        lines.append(line)
    yield "The gate", "\n".join(lines)


def exposure(results: Results, cell: pd.Series) -> Findings:
    """The group whose members are exposed most clearly more often than the others."""
    yield from _users(results, cell)
    table = results.tables.get("risk_groups")
    if table is None or not cell["tpr_at_1pct_resolved"]:
        return
    own = _of_attack(table, cell)
    if not own["by"].duplicated().any():  # all examples are in one group
        return
    counts = own[["nodes", "times"]].assign(flags=own["exposed"] * own["times"])
    rest = counts.groupby(own["by"]).transform("sum") - counts
    own = own.assign(others=rest["flags"] / rest["times"])
    usual = (counts["flags"] + rest["flags"]) / (counts["times"] + rest["times"])
    error = (usual * (1 - usual) * (1 / own["nodes"] + 1 / rest["nodes"])) ** 0.5
    clear = own[
        (own["nodes"] >= _FEWEST_IN_A_GROUP) & (own["exposed"] - own["others"] > _CLEAR * error)
    ]
    *others, last = sorted(set(own["by"]))
    text = (
        f"No group of members stands out by {' or '.join(filter(None, [', '.join(others), last]))}."
    )
    if len(clear):
        top = highest(clear, "exposed")
        text = (
            f"Members {_described(results, top)}: {top['exposed']:.0%} of them were exposed at 1% "
            f"FPR, against {top['others']:.0%} of the other members. risk.csv lists each member."
        )
    yield "Who is most exposed", text


def _of_attack(table: pd.DataFrame, cell: pd.Series) -> pd.DataFrame:
    own = matching(table, cell)
    return own[own["attack"] == (cell.get("chosen") or cell["attack"]).split()[0]]


def _users(results: Results, cell: pd.Series) -> Findings:
    if "risk_users" in results.tables and cell["tpr_at_1pct_resolved"]:
        shares = _of_attack(results.tables["risk_users"], cell)["exposed"]
        yield (
            "By user",
            f"At 1% FPR, half of the {len(shares):,} users have at least {shares.median():.0%} of "
            f"their training edges exposed, and a tenth at least {shares.quantile(0.9):.0%}. "
            "risk_users.csv lists each user.",
        )


def _described(results: Results, group: pd.Series) -> str:
    name = group["group"]
    if group["by"] == "homophily":
        return _NEIGHBOURS[name]
    if group["by"] != "class":
        return f"of {group['by']} {name}"
    return f"of the class {class_names(results).get(name, name)}"


def _next_steps(results: Results, cells: pd.DataFrame, best: pd.Series) -> Iterator[str]:
    if best["target_at_chance"]:
        yield LEARN_FIRST
        return
    has_classes = pd.notna(best["test_acc"])
    rivals = matching(strongest_attacks(cells), best, [*SPLIT, "edge_access"])
    rivals = rivals[~rivals["target_at_chance"]]
    if len(rivals) and (least := rivals.iloc[-1])["auc"] < best["auc"] - 0.02:
        figure, style = ("test_acc", ".1%") if has_classes else ("utility", ".3g")
        yield (
            f"Here {target_name(least)} leaked least, with an AUC of {least['auc']:.2f}; its "
            f"{column_name(figure)} is {least[figure]:{style}}, against {best[figure]:{style}}."
        )
    if example_of(results) == "example":
        if untried(results):
            yield "Measure the leak in full with the scores of eight shadow models or more."
    elif untried(results) or not cells["shadows"].any():
        shadows = ", with --models or your training function" if best["model"] == "audited" else ""
        yield f"Measure the leak in full with --attacks=strongest{shadows}."
    if has_classes or ("task" in results.tables and pd.notna(best["utility"])):
        yield "`jgnnmi harden` finds the defence that lowers the leak most, and its cost."
