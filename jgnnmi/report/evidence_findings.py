"""What `deletion`, `attributes` and `people` found, in sentences and in the terminal's tables."""

from typing import Any

import pandas as pd

from jgnnmi.methods.unlearning import MOST_IN_CONTROL, NONE, RETRAIN
from jgnnmi.report.selection import highest
from jgnnmi.report.sensitivity import could_have_found, sensitivity_of
from jgnnmi.report.terminal_tables import Tables
from jgnnmi.report.verdict import caveats, gate_findings
from jgnnmi.report.wording import (
    NO_PROOF,
    VERDICT,
    Findings,
    auc_and_tpr,
    counted,
    target_name,
    with_interval,
)
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import labelled

_MOST_PEOPLE, _FEW_DELETED = 10, 100
_POWER_OVER_SURE = 1.43  # how much larger than half an interval a leak is, if it shows 4 times in 5


def deletion_findings(results: Results) -> Findings:
    results = labelled(results)
    ways, cells = results.tables["deletion"], results.summary
    control, lines = ways.iloc[-1], []
    for _, way in ways.iterrows():
        cell = cells[
            (cells["unlearning"] == way["unlearning"]) & (cells["attack"] == way["attack"])
        ].iloc[0]
        lines.append(
            _of_way(results, way, cell, is_control=len(ways) > 1 and way["unlearning"] == RETRAIN)
        )
    yield VERDICT, "\n".join([*lines, *caveats(results)])
    yield from gate_findings(results)
    if (first := ways.iloc[0])["is_real"] and first["deleted"] < _FEW_DELETED:
        yield (
            f"What {first['deleted']} deleted examples can show",
            "A large leak, and no more. So few cannot show that the leak is small, and no figure "
            "here says whether any one of them is gone. To judge the way of unlearning itself, "
            "run `deletion` without the list, so that it deletes hundreds from models like yours.",
        )
    if len(older := ways[ways["unlearning"] != NONE].dropna(subset="auc_with_older")):
        figures = (
            f"{w.auc_with_older:.2f} against {w.auc:.2f} after {w.unlearning}"
            for w in older.itertuples()
        )
        yield "An attacker who kept the older model", f"The AUC is then {'; '.join(figures)}."
    before = ways[ways["unlearning"] == NONE]
    figures = (
        f"{with_interval(w, 'remaining_auc')} after {w['unlearning']}" for _, w in ways.iterrows()
    )
    text = f"Without shadows, they are found with an AUC of {'; '.join(figures)}."
    usual, name = (
        (before.iloc[0], "before the deletion") if len(before) else (control, "after training anew")
    )
    worse = ways[ways["remaining_auc_low"] > usual["remaining_auc_high"]]["unlearning"]
    if len(worse):
        text += f" After {' and '.join(worse)} they are clearly more exposed than {name}."
    elif len(ways) > 1 and pd.notna(usual["remaining_auc_high"]):
        text += f" No way leaves them clearly more exposed than {name}."
    if ways["remaining_auc"].notna().all():
        yield "The remaining members", text


def _of_way(results: Results, way: pd.Series, cell: pd.Series, is_control: bool) -> str:
    name = "Training anew, the control" if is_control else f"After {way['unlearning']}"
    if cell["diverged"] or cell["target_at_chance"]:
        return f"{name}: the model failed or is no better than guessing, so nothing can be said."
    utility = (
        f"accuracy is {way['test_acc']:.1%}"
        if pd.notna(way["test_acc"])
        else f"utility is {way['utility']:.3f}"
    )
    figures = f"{way['attack']} has {auc_and_tpr(way)}. Its {utility}"
    figures += f", and it costs {way['cost']:.0%} of a training."
    if is_control and 0.5 < way["auc_low"] <= MOST_IN_CONTROL:
        return f"{name}: the best attack is slightly above guessing, as luck can make it; {figures}"
    if way["auc_low"] > 0.5:
        return f"{name}: the deleted examples can still be told from those never seen; {figures}"
    found = could_have_found(sensitivity_of(results, cell))
    return f"{name}: these attacks did not tell the deleted from the never seen; {figures} {found}"


def deletion_tables(results: Results) -> Tables:
    ways = results.tables["deletion"]
    utility = "test_acc" if ways["test_acc"].notna().any() else "utility"
    columns = f"unlearning attack auc± tpr_at_1pct {utility} cost auc_with_older remaining_auc"
    yield f"Deleted against never seen: {ways['dataset'].iloc[0]}", ways, columns


def least_leak(row: Any) -> float:
    return float(_POWER_OVER_SURE * (row["leak_high"] - row["leak"]))


def attribute_findings(results: Results) -> Findings:
    cells = labelled(results).summary.dropna(subset="leak")
    if cells.empty:
        yield VERDICT, "No verdict can be given: the model failed to train."
        return
    row = highest(cells, "leak")
    leak = f"The training's leak is {with_interval(row, 'leak', 'z.3f')} of AUC."
    if row["leak_low"] > 0:
        text = f"Training on a node gives away something of its {row['attribute']}. {leak}"
    elif row["target_at_chance"] or "doubts" in results.tables:
        text = f'No verdict can be given: a low figure shows nothing; see "Read this first". {leak}'
    else:
        text = (
            f"This attack learns no more of {row['attribute']} for members than for others. {leak} "
            f"A leak of {least_leak(row):.3f} would have shown four times out of five. {NO_PROOF}"
        )
    yield VERDICT, "\n".join([f"For {target_name(row)}: {text}", *caveats(results)])
    yield from gate_findings(results)
    yield (
        "With the model, and without",
        f"With the model, a member's {row['attribute']} is inferred with an AUC of "
        f"{with_interval(row, 'auc')}, and a non-member's with "
        f"{with_interval(row, 'non_member_auc')}. "
        f"The best imputation, which never reads the model, gets {row['imputation_auc']:.2f} on "
        f"members. The model's lead over it, {with_interval(row, 'lead', 'z.3f')}, is the "
        "training's leak only as far as non-members lack it.",
    )


def attribute_tables(results: Results) -> Tables:
    cells = results.summary
    named = cells.assign(model=[target_name(row) for _, row in cells.iterrows()])
    yield (
        f"Inferring {cells['attribute'].iloc[0]}",
        named,
        "model auc imputation_auc non_member_auc lead± leak±",
    )


def people_findings(results: Results) -> Findings:
    results = labelled(results)
    people, (everyone, worst) = results.summary, results.tables["worst_off"].to_dict("records")
    lines = [_of_person(row) for _, row in people.sort_values("auc", ascending=False).iterrows()]
    lines = lines[:_MOST_PEOPLE]
    if len(people) > _MOST_PEOPLE:
        lines.append(f"summary.csv has the other {len(people) - _MOST_PEOPLE:,}.")
    lines.append(f"Guessing outscores 50%. The attack is {people['attack'].iloc[0]}. {NO_PROOF}")
    resolved = people.iloc[0].filter(like="resolved").to_dict()
    yield "Each person's risk", "\n".join([*lines, *caveats(results)])
    yield from gate_findings(results)
    yield (
        "The worst off, beside the mean",
        f"The {worst['people']:,} most exposed have {auc_and_tpr(worst | resolved)}. All "
        f"{everyone['people']:,} have {auc_and_tpr(everyone | resolved)}. The most exposed were "
        "chosen on other trainings than those that score them.",
    )


def _of_person(row: pd.Series) -> str:
    if not row["splits"]:
        return f"The person {row['person']} was a member of no training; give more splits."
    text = f"As a member of {counted(row['splits'], 'training')}, the person {row['person']} "
    text += f"outscores {with_interval(row, 'auc', '.0%')} of the non-members"
    if row["tpr_at_1pct_resolved"]:
        text += f", and is flagged at 1% FPR {with_interval(row, 'tpr_at_1pct', '.0%')} of the time"
    return f"{text}."


def people_tables(results: Results) -> Tables:
    yield "Each person, as a member", results.summary, "person auc± tpr_at_1pct± splits"
