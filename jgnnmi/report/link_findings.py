"""What `links` found, in sentences computed from its tables."""

import pandas as pd

from jgnnmi.report import wording
from jgnnmi.report.guarantee_findings import at_each_end, guarantee_finding, name_among
from jgnnmi.report.selection import highest, link_attacks
from jgnnmi.report.verdict import caveats, gate_findings, higher_tpr
from jgnnmi.report.wording import Findings, auc_and_tpr, counted
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import DEFENCE, labelled


def link_findings(results: Results) -> Findings:
    cells = labelled(results).summary.dropna(subset="auc")
    attacks, control = link_attacks(cells)
    targets = list(at_each_end(attacks, apart=[DEFENCE]))
    lines = [_leak(rows, cells) for rows in targets] or ["No attack on a model has a result."]
    if "control" in cells:  # folders of earlier releases recorded no caveats
        lines += caveats(results)
    yield from gate_findings(results)
    yield wording.LEAK, "\n".join(lines)
    yield (
        wording.SURENESS,
        "Each figure is the highest at that budget, and a mean over "
        f"{counted(results.summary['repeats'].max(), 'training')}, each attacked on other nodes. "
        f"{wording.NO_PROOF}",
    )
    if len(control):
        yield (
            wording.MODELS_SHARE,
            f"The features control has {auc_and_tpr(control.iloc[0])}. Similar nodes tend to be "
            "linked, and no guarantee hides that. A model that has learned the classes can beat "
            "this control without reading any edge, but that gains it little on same-class pairs.",
        )
    yield wording.GUARANTEE, guarantee_finding(results)


def _leak(rows: pd.DataFrame, cells: pd.DataFrame) -> str:
    best = highest(rows)
    rivals = rows[rows["variant"] == best["variant"]]
    text = (
        f"Against {name_among(best, cells)}, the best attack is {best['attack']}, with "
        f"{auc_and_tpr(best)}. Its precision is {best['precision']:.0%}, where guessing gets "
        f"{best['chance_precision']:.1%}."
    )
    if pd.notna(best.get("tpr_at_1pct")):  # earlier releases have no TPR or same-class figures
        text += higher_tpr(best, rivals.dropna(subset="tpr_at_1pct"))
    if pd.notna(best.get("same_class_auc")):
        best = highest(rivals, "same_class_auc")
        text += f" On same-class pairs, {best['attack']} has {auc_and_tpr(best, 'same_class_')}."
    return text
