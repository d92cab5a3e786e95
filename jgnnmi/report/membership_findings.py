"""What a study or an audit found, in sentences computed from its tables."""

import math

import pandas as pd

from jgnnmi.report import wording
from jgnnmi.report.guarantee_findings import guarantee_finding
from jgnnmi.report.selection import (
    SPLIT,
    VIEW,
    best_control,
    does_as_well,
    groups,
    highest,
    matching,
    real_attacks,
    strongest_attacks,
)
from jgnnmi.report.wording import Findings, auc_and_tpr, counted, view_name, with_interval
from jgnnmi.results.tables import Results, is_control, strongest_of
from jgnnmi.results.variants import labelled

_MOST_SENTENCES = 6
_EMPTY_BOUND = 0.99
_LONE_MARGIN = 0.02  # stands in for the interval of an AUC from one split


def membership_findings(results: Results) -> Findings:
    results = labelled(results)
    cells = real_attacks(results.summary).dropna(subset="auc")
    if cells.empty:
        yield wording.LEAK, "No attack has a result: the target diverged, or only controls ran."
    else:
        best = strongest_of(cells)
        control = best_control(results, best)
        yield wording.LEAK, "\n".join([_leak(cells, best, control), *private_leaks(results)])
        yield wording.SURENESS, f"{_sureness(cells, best)} {wording.NO_PROOF}"
        yield wording.MODELS_SHARE, _share(results, best, control)
    yield wording.GUARANTEE, "\n".join([guarantee_finding(results), *bound_findings(results)])
    if (attacks := results.tables.get("attacks")) is not None and not attacks["allowed"].all():
        lacking = groups(attacks[~attacks["allowed"]], ["needs"])
        lines = (f"{', '.join(rows['attack'])}: {first['needs']}" for first, rows in lacking)
        yield "What the other attacks need", "\n".join(lines)
    if "agreement" in results.tables:
        apart = results.tables["agreement"].set_index("figure")["mean_absolute_difference"]
        yield (
            "Against the paper",
            f"Over {counted(len(results.summary), 'cell')}, our test accuracy differs from the "
            f"published one by {apart['test_acc']:.3f} on average, and our advantage by "
            f"{apart['advantage']:.3f}.",
        )


def _leak(cells: pd.DataFrame, best: pd.Series, control: pd.Series | None) -> str:
    text = f"The {best['attack']} attack on {view_name(best)} has {auc_and_tpr(best)}."
    if not best["tpr_at_1pct_resolved"]:
        text += " Too few non-members were scored to give a TPR at 1% FPR."
    if control is not None and does_as_well(control, best) and best["auc"] > 0.55:
        text += f" But the {control['attack']} control does as well without the model."
    if len(cells) > 1:
        text += (
            f" Over all {len(cells)} cells, the median AUC is {cells['auc'].median():.2f}, the "
            f"lowest {cells['auc'].min():.2f} and the highest {cells['auc'].max():.2f}."
        )
    return text


def _sureness(cells: pd.DataFrame, best: pd.Series) -> str:
    if math.isnan(best["auc_low"]):
        return "The AUC is from one split, which gives no interval."
    if best["splits"] == 1:
        return (
            "The interval covers which examples happened to be scored, taken as independent, for "
            "this one model. It does not cover training the model or the shadow models again."
        )
    text = (
        f"The AUC's interval is over {best['splits']} splits of this graph, and "
        f"{'excludes' if best['auc_low'] > 0.5 else 'does not rule out'} guessing."
    )
    if len(cells) > 1:
        text += (
            f" It lies above 0.50 in {(cells['auc_low'] > 0.5).sum()} of {len(cells)} cells. The "
            "highest of several figures is biased upward."
        )
    return text


def private_leaks(results: Results) -> list[str]:
    """A sentence for each private target that clearly leaks more than a non-private one."""
    cells = real_attacks(labelled(results).summary).dropna(subset="auc")
    sentences = []
    for _, rivals in groups(strongest_attacks(cells), [*SPLIT, "edge_access"]):
        is_private = rivals["epsilon"] < math.inf
        if is_private.all():
            continue
        plain, private = rivals[~is_private].iloc[-1], rivals[is_private]
        above = private["auc_low"].fillna(private["auc"] - _LONE_MARGIN) > plain["auc"]
        for _, row in private[above].iterrows():
            why = "" if row["unit"] == "node" else " An edge-level guarantee hides no member."
            sentences.append(
                f"The private {view_name(row)} leaks more than {plain['model']} without privacy: "
                f"an AUC of {row['auc']:.2f} against {plain['auc']:.2f}.{why}"
            )
    return sentences[:_MOST_SENTENCES]


def _share(results: Results, best: pd.Series, control: pd.Series | None) -> str:
    added = matching(results.tables.get("added"), best)
    text = "What the model adds to the controls was not measured; that needs shadow models."
    if len(added) and added["added_auc"].notna().any():
        text = f"{_gain(added.iloc[0])} A stronger attack could show more."
    if control is None:
        return text
    verb = "matches that with" if does_as_well(control, best) else "reaches"
    return (
        f"In that cell the {control['attack']} control, which never reads the target, {verb} an "
        f"AUC of {control['auc']:.2f}. {text}"
    )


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
    if (others := len(compared) - _MOST_SENTENCES) > 0:
        sentences.append(f"bounds.csv has the other {counted(others, 'target')}.")
    return sentences + [
        f"Some cells have no bound on the advantage, since {why}." for why in reasons
    ]


def _against_bound(row: pd.Series, controls: pd.DataFrame) -> str:
    measured = (
        f"For {view_name(row)}, the {row['attack']} attack's advantage at a held-out threshold "
        f"is {with_interval(row, 'heldout_advantage')},"
    )
    bound = f"the {row['bound'].title()} bound of {row['value']:.2f}"
    if not row["applies"]:
        above = f"{measured} above {bound}. That bound does not apply, since {row['reason']}."
        return f"{above} {_cause(row, matching(controls, row, [*VIEW, 'bound']))}"
    if row["value"] >= _EMPTY_BOUND:
        return f"{measured} and {bound} is empty: no advantage is over 1, so it rules nothing out."
    if row["exceeded"]:
        return f"{measured} above {bound}, which applies. Test the mechanism with verify."
    if row["heldout_advantage_high"] <= row["value"]:
        return f"{measured} within {bound}, which applies."
    return f"{measured} which may be above or within {bound}; that bound applies."


def _cause(row: pd.Series, controls: pd.DataFrame) -> str:
    """Blames the sampling only if a control's advantage plus the bound reaches the attack's."""
    undecided = "cannot tell whether the mechanism is broken; verify tests that."
    if not controls["exceeded"].any():
        return f"So this alone {undecided}"
    control = highest(controls, "heldout_advantage")
    reached = (
        f"{control['attack']} control reaches {control['heldout_advantage']:.2f} without the target"
    )
    if control["heldout_advantage"] + row["value"] < row["heldout_advantage"]:
        return f"The {reached}. The rest is unexplained, and this alone {undecided}"
    cause = "split" if row["sampler"] in ("random", "per_class") else "sampler"
    return f"The excess is due to the {cause}, not to a broken mechanism: the {reached}."
