"""What a study or an audit found, in sentences computed from its tables."""

import math
from collections.abc import Iterator

import pandas as pd

from jgnnmi.report.guarantee_findings import guarantee_finding
from jgnnmi.report.labels import (
    SPLIT,
    VIEW,
    counted,
    groups,
    real_attacks,
    target_name,
    with_interval,
)
from jgnnmi.results.tables import Results, is_control, strongest_of
from jgnnmi.results.variants import labelled

_MOST_SENTENCES = 6
_EMPTY_BOUND = 0.99
_LONE_MARGIN = 0.02  # of an AUC that has no interval


def membership_findings(results: Results) -> Iterator[tuple[str, str]]:
    """Each finding's heading and text."""
    results = labelled(results)
    cells = real_attacks(results.summary).dropna(subset="auc")
    if cells.empty:
        yield (
            "How much leaks",
            "No attack on a target has a result: it diverged, or only controls were run.",
        )
    else:
        best = strongest_of(cells)
        leak = _leak(cells, best, best_control(results, best))
        yield "How much leaks", "\n".join([leak, *private_leaks(results)])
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


def _leak(cells: pd.DataFrame, best: pd.Series, control: pd.Series | None) -> str:
    found = f"It finds {best['tpr_at_1pct']:.0%} of the members, and accuses 1% of the others."
    if not best["tpr_at_1pct_resolved"]:
        found = "Too few non-members were scored to say how many members it finds with confidence."
    text = (
        f"The {best['attack']} attack on {target_name(best)} tells members from non-members with "
        f"an AUC of {best['auc']:.2f}, where guessing gives 0.50 and certainty 1. {found}"
    )
    if control is not None and matches(control, best) and best["auc"] > 0.55:
        text += f" But the {control['attack']} control does as well without the model."
    if len(cells) > 1:
        text += (
            f" Over all {len(cells)} cells, the median is {cells['auc'].median():.2f}, the lowest "
            f"{cells['auc'].min():.2f} and the highest {cells['auc'].max():.2f}."
        )
    return text


def _sureness(cells: pd.DataFrame, best: pd.Series) -> str:
    caution = "A low figure shows that these attacks fail, not that a model is private."
    if math.isnan(best["auc_low"]):
        return f"It rests on one split, which gives no interval. {caution}"
    if best["splits"] == 1:
        return (
            f"Its 95% interval is {best['auc_low']:.2f} to {best['auc_high']:.2f}. That covers "
            "which nodes happened to be scored, taken as independent, for this one model. It "
            f"does not cover training the model or the shadows again. {caution}"
        )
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


def private_leaks(results: Results) -> list[str]:
    """Private targets that the strongest attack does clearly better on than on a plain one."""
    cells = real_attacks(labelled(results).summary).dropna(subset="auc")
    strongest = cells.sort_values("auc", ascending=False, kind="stable").drop_duplicates(VIEW)
    sentences = []
    for _, rivals in groups(strongest, [*SPLIT, "edge_access"]):
        is_private = rivals["epsilon"] < math.inf
        if is_private.all():
            continue
        plain, private = rivals[~is_private].iloc[-1], rivals[is_private]
        above = private["auc_low"].fillna(private["auc"] - _LONE_MARGIN) > plain["auc"]
        for _, row in private[above].iterrows():
            why = " An edge-level guarantee hides no member." * (row["unit"] != "node")
            sentences.append(
                f"The private {target_name(row)} leaks more than {plain['model']} without privacy: "
                f"an AUC of {row['auc']:.2f} against {plain['auc']:.2f}.{why}"
            )
    return sentences[:_MOST_SENTENCES]


def beside(table: pd.DataFrame | None, cell: pd.Series) -> pd.DataFrame:
    return pd.DataFrame() if table is None else table[(table[VIEW] == cell[VIEW]).all(axis=1)]


def best_control(results: Results, best: pd.Series) -> pd.Series | None:
    every = pd.concat([results.summary, results.tables.get("controls")], ignore_index=True)
    cells = beside(every, best).dropna(subset="auc")
    controls = cells[is_control(cells) & cells["blind_of"].isin(["", best["attack"]])]
    return controls.loc[controls["auc"].idxmax()] if len(controls) else None


def matches(control: pd.Series, attack: pd.Series) -> bool:
    return bool(control["auc"] >= attack["auc"] - 0.005)


def _share(results: Results, best: pd.Series) -> str:
    sentences = []
    if (control := best_control(results, best)) is not None:
        verb = "matches that with" if matches(control, best) else "reaches"
        sentences.append(
            f"In that cell the {control['attack']} control, which never reads the target, {verb} "
            f"an AUC of {control['auc']:.2f}."
        )
    added = beside(results.tables.get("added"), best)
    if len(added) and added["added_auc"].notna().any():
        sentences.append(f"{_gain(added.iloc[0])} A stronger attack could show more.")
    else:
        sentences.append(
            "What the model adds to the sampler was not measured; that needs shadows to train."
        )
    return " ".join(sentences)


def _gain(added: pd.Series) -> str:
    beyond, lead = "the controls and a blind model give", with_interval(added, "added_auc")
    if added["added_auc_low"] > 0:
        return f"Beyond what {beyond}, the target's own outputs add at least {lead} to the AUC."
    lone = ", and one split gives no interval" if math.isnan(added["added_auc_low"]) else ""
    return f"No gain was shown over what {beyond}: the AUCs differ by {lead}{lone}."


def bound_findings(results: Results) -> list[str]:
    """For each private target, its largest held-out advantage against its tightest bound."""
    bounds = labelled(results).tables.get("bounds")
    if bounds is None:
        return []
    every = bounds.dropna(subset=["heldout_advantage", "value"])
    bounds, controls = real_attacks(every), every[is_control(every)]
    compared, reasons = [], dict[str, None]()
    for first, rows in groups(bounds, VIEW):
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
        f"For {target_name(row)}, the {row['attack']} attack's advantage at a held-out threshold "
        f"is {with_interval(row, 'heldout_advantage')},"
    )
    bound = f"the {row['bound'].title()} bound of {row['value']:.2f}"
    if not row["applies"]:
        above = f"{measured} above {bound}. That bound does not apply, since {row['reason']}."
        same = controls[(controls[[*VIEW, "bound"]] == row[[*VIEW, "bound"]]).all(axis=1)]
        return f"{above} {_cause(row, same)}"
    if row["value"] >= _EMPTY_BOUND:
        return f"{measured} and {bound} is empty: no advantage is over 1, so it rules nothing out."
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
