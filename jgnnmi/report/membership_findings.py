"""What a study or an audit found, in sentences computed from its tables."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from jgnnmi.report.guarantee_findings import guarantee_finding
from jgnnmi.report.labels import CONTROLS, counted, groups, real_attacks, with_interval
from jgnnmi.results.tables import TARGET, Results

_VIEW = [*TARGET, "edge_access"]
_MOST_SENTENCES = 6


def membership_findings(results: Results) -> Iterator[tuple[str, str]]:
    """Each finding's heading and text."""
    cells = real_attacks(results.summary).dropna(subset="auc")
    if cells.empty:
        yield (
            "How much leaks",
            "No attack on a target has a result: it diverged, or only controls were run.",
        )
    else:
        best = cells.loc[cells["auc"].idxmax()]
        yield "How much leaks", _leak(cells, best)
        yield "How sure that is", _sureness(cells, best)
        yield "How much of it is the model's", _share(results, best)
    yield "What guarantee holds", "\n".join([guarantee_finding(results), *bound_findings(results)])
    if "agreement" in results.tables:
        apart = results.tables["agreement"].set_index("figure")["mean_absolute_difference"]
        yield (
            "Against the paper",
            (
                f"Over {counted(len(results.summary), 'cell')}, our test accuracy differs from the "
                f"published one by {apart['test_acc']:.3f} on average, and our advantage by "
                f"{apart['advantage']:.3f}."
            ),
        )


def _target(row: Any) -> str:
    budget = f" at ε = {row['epsilon']:g}" if row["epsilon"] < math.inf else ""
    model = "the audited model" if row["model"] == "audited" else row["model"]
    return (
        f"{model}{budget} ({row['dataset']}, {row['setting']}, {row['sampler']} "
        f"{100 * row['train_fraction']:.3g}%, queried on {row['edge_access']})"
    )


def _leak(cells: pd.DataFrame, best: pd.Series) -> str:
    found = f"It finds {best['tpr_at_1pct']:.0%} of the members, and accuses 1% of the others."
    if not best["tpr_at_1pct_resolved"]:
        found = "Too few non-members were scored to say how many members it finds with confidence."
    text = (
        f"The {best['attack']} attack on {_target(best)} tells members from non-members with an "
        f"AUC of {best['auc']:.2f}, where guessing gives 0.50 and certainty 1. {found}"
    )
    if len(cells) > 1:
        text += (
            f" That is the highest of {len(cells)} cells; the median is "
            f"{cells['auc'].median():.2f} and the lowest {cells['auc'].min():.2f}."
        )
    return text


def _sureness(cells: pd.DataFrame, best: pd.Series) -> str:
    caution = "A low figure shows that these attacks fail, not that a model is private."
    if math.isnan(best["auc_low"]):
        return f"It rests on one split, which gives no interval. {caution}"
    text = (
        f"Over {best['splits']} splits of this graph, its 95% interval is {best['auc_low']:.2f} to "
        f"{best['auc_high']:.2f}, which "
        f"{'excludes' if best['auc_low'] > 0.5 else 'does not rule out'} guessing."
    )
    if len(cells) > 1:
        text += (
            f" The interval lies above 0.50 in {(cells['auc_low'] > 0.5).sum()} of {len(cells)} "
            "cells. The highest of several is somewhat flattered by chance."
        )
    return f"{text} {caution}"


def _share(results: Results, best: pd.Series) -> str:
    def beside(table: pd.DataFrame | None) -> pd.DataFrame:
        return pd.DataFrame() if table is None else table[(table[_VIEW] == best[_VIEW]).all(axis=1)]

    sentences = []
    cells = beside(pd.concat([results.summary, results.tables.get("controls")], ignore_index=True))
    controls = cells[
        cells["attack"].isin(["degree", "prior"]) | (cells["blind_of"] == best["attack"])
    ]
    if controls["auc"].notna().any():
        control = controls.loc[controls["auc"].idxmax()]
        verb = "matches that with" if control["auc"] >= best["auc"] - 0.005 else "reaches"
        sentences.append(
            f"In that cell the {control['attack']} control, which never reads the target, {verb} "
            f"an AUC of {control['auc']:.2f}."
        )
    added = beside(results.tables.get("added"))
    if len(added) and added["added_auc"].notna().any():
        sentences.append(
            "Given the controls, the target's own outputs add "
            f"{with_interval(added.iloc[0], 'added_auc')} to a learner's AUC."
        )
    else:
        sentences.append(
            "What the model adds to the sampler was not measured; that needs shadows to train."
        )
    return " ".join(sentences)


def bound_findings(results: Results) -> list[str]:
    """For each private target, its largest held-out advantage against its tightest bound."""
    bounds = results.tables.get("bounds")
    if bounds is None:
        return []
    every = bounds.dropna(subset=["heldout_advantage", "value"])
    bounds, controls = real_attacks(every), every[every["attack"].isin(CONTROLS)]
    compared, reasons = [], dict[str, None]()
    for first, rows in groups(bounds, _VIEW):
        rows = rows[rows["applies"]] if rows["applies"].any() else rows[rows["bound"] != "yeom"]
        row = rows.sort_values(["value", "heldout_advantage"], ascending=[True, False]).iloc[0]
        if first["unit"] == "node" and (row["applies"] or row["exceeded"]):
            compared.append(row)
        else:
            reasons[row["reason"]] = None
    compared.sort(
        key=lambda row: (
            not (row["applies"] and row["exceeded"]),
            row["value"] - row["heldout_advantage"],
        )
    )
    sentences = [_against_bound(row, controls) for row in compared[:_MOST_SENTENCES]]
    if len(compared) > _MOST_SENTENCES:
        sentences.append(
            f"bounds.csv has the other {counted(len(compared) - _MOST_SENTENCES, 'target')}."
        )
    return sentences + [
        f"Some cells have no bound on the advantage, since {why}." for why in reasons
    ]


def _against_bound(row: pd.Series, controls: pd.DataFrame) -> str:
    measured = (
        f"For {_target(row)}, the {row['attack']} attack's advantage at a held-out threshold is "
        f"{with_interval(row, 'heldout_advantage')},"
    )
    bound = f"the {row['bound'].title()} bound of {row['value']:.2f}"
    if not row["applies"]:
        above = f"{measured} above {bound}. That bound does not apply, since {row['reason']}."
        same = controls[(controls[[*_VIEW, "bound"]] == row[[*_VIEW, "bound"]]).all(axis=1)]
        return f"{above} {_cause(row, same)}"
    if row["exceeded"]:
        return f"{measured} above {bound}, which applies. Test the mechanism with verify."
    if row["heldout_advantage_high"] <= row["value"]:
        return f"{measured} within {bound}, which applies."
    return f"{measured} which is too unsure to place above or within {bound}; that bound applies."


def _cause(row: pd.Series, controls: pd.DataFrame) -> str:
    """The mechanism is cleared only if a control, with the bound on top, reaches the attack."""
    undecided = "cannot tell whether the mechanism is broken; verify tests that."
    if not controls["exceeded"].any():
        return f"So this alone {undecided}"
    control = controls.loc[controls["heldout_advantage"].idxmax()]
    reached = (
        f"{control['attack']} control reaches {control['heldout_advantage']:.2f} without the target"
    )
    if control["heldout_advantage"] + row["value"] < row["heldout_advantage"]:
        return f"The {reached}. The rest is unexplained, and this alone {undecided}"
    cause = "split" if row["sampler"] in ("random", "per_class") else "sampler"
    return f"The excess is the {cause}'s doing, not a broken mechanism: the {reached}."
