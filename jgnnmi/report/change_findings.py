"""What `harden` and `compare` found, in sentences computed from their tables."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from jgnnmi.report import verdict, wording
from jgnnmi.report.selection import groups, real_attacks
from jgnnmi.report.sensitivity import could_have_found, sensitivity_of
from jgnnmi.report.wording import NEXT, VERDICT, Findings, auc_and_tpr, counted
from jgnnmi.results.differences import LESS, MORE, SAME, UNKNOWN
from jgnnmi.results.tables import RECOMMENDED, Results
from jgnnmi.results.variants import labelled

_CANARIES = {"relabelled": "a wrong label", "rare_features": "rare features", "twin": "a twin"}
_DEFENCES = {
    "early_stopping": "fewer epochs",
    "weight_decay": "more weight decay",
    "dropout": "more dropout",
    "label_smoothing": "softened labels",
    "narrowing": "narrower layers",
    "drop_edges": "fewer edges in training",
    "distillation": "labels from teacher models that never saw the true ones",
    "projection": "features cut to their main directions",
    "noisy_training": "a linear model instead, trained with noise",
    "label_only": "answers with the class alone",
    "top_k": "answers with the likeliest classes alone",
    "rounding": "rounded answers",
    "output_noise": "noise on the answers",
}
_COVERS = {
    "paired splits": (
        "Both ran on the same splits, and the intervals cover other splits and trainings."
    ),
    "splits": "The splits differ, and the intervals cover other splits and trainings.",
    "nodes": (
        "Each audit is of one model, so the intervals cover the choice of nodes, and the verdict "
        "is on these models: training either again could move it. To compare methods, use study."
    ),
}


def hardening_in_short(results: Results) -> Findings:
    results = labelled(results)
    cells = results.summary
    baseline, chosen = cells.iloc[0], cells[cells["recommended"]]
    if chosen.empty:
        yield (
            VERDICT,
            "No verdict can be given: the model failed to train, or is no better than guessing.",
        )
        yield from verdict.gate_findings(results)
        yield NEXT, verdict.LEARN_FIRST
        return
    best, rivals = chosen.iloc[0], _attacks_on(results, baseline)
    if verdict.is_unsure(baseline, rivals):
        first = verdict.UNSURE
    elif amount := verdict.how_much(baseline, rivals):
        first = f"Without a defence, the model {verdict.gives_away(amount)}"
    else:
        first = verdict.NOT_FOUND
    lines = [f"{verdict.in_own_words(results, first)} {verdict.best_attack(baseline, rivals)}"]
    if first in (verdict.UNSURE, verdict.NOT_FOUND):
        own = {k: t[t["defence"] == "none"] for k, t in results.tables.items() if "defence" in t}
        lines.append(could_have_found(sensitivity_of(Results(own), baseline)))
    yield VERDICT, "\n".join(lines)
    yield from verdict.gate_findings(results)
    yield from verdict.exposure(results, baseline)
    yield NEXT, _nothing_helps(cells) if best["defence"] == "none" else _advice(results, best)


def _attacks_on(results: Results, confirmed: Any) -> pd.DataFrame:
    every = real_attacks(results.tables["confirmation"])
    every = every[every["defence"] == confirmed["defence"]]
    if confirmed.get("model_access") == "queries":  # the others were run only to be reported
        return every[~(every["attack"] + every["chosen"].fillna("")).str.contains("weights")]
    return every


def _advice(results: Results, best: pd.Series) -> str:
    baseline = results.summary.iloc[0]
    proof = "That shows that these attacks do worse. It is no guarantee."
    if best["epsilon"] < math.inf:
        proof = f'"{wording.GUARANTEE}" says what is proved.'
    if best.get("model_access") == "queries":
        proof += " It holds only while the model's weights stay with you."
    if best.get("judged_by"):
        proof = (
            f"It was judged by {best['judged_by']}, which is {best['utility']:.3f}, against "
            f"{baseline['utility']:.3f}. {proof}"
        )
    apply = f"The file {RECOMMENDED} has these settings, for `jgnnmi train --flagfile`."
    if best.get("own_training") and best["epsilon"] == math.inf:
        apply = "`jgnnmi.defences.defend(train, results.recommended)` gives your training with it."
    elif "task" in results.tables:
        apply = f"The file {RECOMMENDED} has these settings."
    accuracy = (
        f"The model's accuracy is {best['test_acc']:.1%}, against {baseline['test_acc']:.1%}, "
        f"and its balanced accuracy {best['balanced_acc']:.1%}, "
        f"against {baseline['balanced_acc']:.1%}. "
    )
    return (
        f"Train with {_explained(best['defence'])}. These figures are from splits that the search "
        f"never saw. {verdict.best_attack(best, _attacks_on(results, best))} "
        f"{accuracy if pd.notna(best['test_acc']) else ''}{proof}\n{apply}"
    )


def _explained(defence: str) -> str:
    parts = [_DEFENCES.get(part.partition(":")[0], "") for part in defence.split("+")]
    return f"{defence} ({'; '.join(parts)})" if all(parts) else defence


def _under(defence: str) -> str:
    return "Without a defence" if defence == "none" else f"With {defence}"


def _nothing_helps(cells: pd.DataFrame) -> str:
    points = f"{100 * cells['max_accuracy_loss'].iloc[0]:g}"
    utility = cells.iloc[0].get("judged_by") or "accuracy"
    lines = [f"Nothing that was tried clearly helps for up to {points} points of {utility}."]
    for row in cells[cells["stage"] == "confirmed"].iloc[1:].itertuples():
        why = "did not clearly leak less" if row.within_loss else f"cost too much {utility}"
        lines.append(f"{row.defence} won the search, but on fresh splits it {why}.")
    dearer = cells[(cells["effect"] == LESS) & ~cells["within_loss"]]
    if len(dearer):
        losses = dearer.filter(["accuracy_loss", "balanced_accuracy_loss"]).max(axis=1)
        losses = dearer.get("utility_loss", losses)
        judged = cells.iloc[0].get("judged_by") or "accuracy or balanced accuracy"
        lines.append(
            f"The cheapest defence that helps is {dearer['defence'][losses.idxmin()]}, for "
            f"{100 * losses.min():.1f} points of {judged}; allow that with --max_accuracy_loss."
        )
    return " ".join(lines)


def hardening_findings(results: Results) -> Findings:
    cells, usual = results.summary, results.summary.iloc[0]
    worse = cells[cells["effect"] == MORE].sort_values("auc_change", ascending=False)
    if len(worse):
        named = (f"{row.defence} ({row.auc_change:+.2f})" for row in worse.itertuples())
        yield (
            "What makes it worse",
            f"These leak more than the undefended model, whose AUC in the search was "
            f"{usual['search_auc']:.2f}: {', '.join(named)}.",
        )
    if "confirmation" in results.tables:
        yield wording.SURENESS, "\n".join(_confirmation(results))
    if "canaries" in results.tables and (lines := [*_canaries(cells, results.tables["canaries"])]):
        yield "The most unusual nodes", "\n".join(lines)
    yield wording.GUARANTEE, "\n".join(_guarantees(cells))


def _confirmation(results: Results) -> Iterator[str]:
    cells = results.summary
    attacked = (cells["stage"] != "screened").sum()
    yield (
        f"{counted(len(cells), 'candidate')} were trained, and {attacked} attacked; the others "
        "were too inaccurate, or the budget ended. The winner of a search is partly lucky, so "
        "these figures are from fresh splits and shadow models."
    )
    for row in cells[cells["stage"] == "confirmed"].to_dict("records"):
        own = _attacks_on(results, row)
        named = own[own["attack"].isin([row["attack"], "guided", "stand_in", "learned"])].to_dict(
            "records"
        )
        each = (f"{attack['attack']} has {auc_and_tpr(attack)}" for attack in named)
        yield f"{_under(row['defence'])}, {'; '.join(each)}."
        if pd.notna(row.get("auc_with_weights")):
            yield (
                f"Its best AUC is {row['auc_with_queries']:.2f} for an attacker who can query it, "
                f"and {row['auc_with_weights']:.2f} for one who has its weights."
            )
        if row["defence"] != "none" and pd.notna(row.get("utility_loss_low")):
            change = wording.with_interval(row, "confirmed_auc_change", "+.2f")
            loss = wording.with_interval(row, "utility_loss", ".3f")
            yield (
                f"Over {row['splits']} splits it changes the AUC by {change}, and loses {loss} of "
                f"{row['judged_by'] or 'accuracy'}."
            )
    if cells.get("on_stand_in", pd.Series(False)).any():
        yield (
            "Only the confirmed rows are from your own training. The others were measured on a "
            "stand-in, or replace your model, so a defence that suits only yours may be missed."
        )


def _canaries(cells: pd.DataFrame, canaries: pd.DataFrame) -> Iterator[str]:
    for name in cells[cells["stage"] == "confirmed"]["defence"]:
        best = canaries[canaries["defence"] == name].groupby("kind", sort=False)["auc"].max()
        if len(best):
            each = ", ".join(f"{auc:.2f} with {_CANARIES[kind]}" for kind, auc in best.items())
            yield f"{_under(name)}, the highest AUC on canaries is {each}."


def _guarantees(cells: pd.DataFrame) -> Iterator[str]:
    yield "No defence has one: these attacks may fail where another would succeed."
    private = cells[(cells["epsilon"] < math.inf) & (cells["stage"] != "screened")]
    for row in private.to_dict("records"):
        holds = "has a proved bound on what it reveals of each " + row["unit"].replace("_", " ")
        if not row["end_to_end"]:
            holds = "would have a guarantee if the gaps in guarantees.csv were closed"
        yield (
            f"{row['defence']} {holds}, once trained with --release. Its accuracy is "
            f"{row['test_acc']:.1%}, and the attacks reach an AUC of {row['auc']:.2f}."
        )


def comparison_in_short(results: Results) -> Findings:
    words = {
        SAME: "{results} and {baseline} show no clear difference. That does not show them equal.",
        UNKNOWN: "{results} cannot be judged against {baseline} in full; see why below.",
    }
    lines = [
        words.get(row["effect"], "{results} {effect} than {baseline}.").format(**row)
        for row in results.tables["verdicts"].to_dict("records")
    ]
    if "understated" in results.tables:
        caveats = results.tables["understated"].itertuples()
        lines += [f"The leak in {row.results} may be larger: {row.reason}." for row in caveats]
    yield VERDICT, "\n".join(lines)
    for first, rows in groups(results.summary, ["results"]):
        order = rows["auc_change"].abs().sort_values(ascending=False).index
        shown = rows.loc[order].sort_values("effect", key=lambda e: e == SAME, kind="stable")
        shown = shown.sort_values("reason", key=lambda reasons: reasons == "", kind="stable")
        yield (
            f"What changes in {first['results']}",
            "\n".join(map(_change, shown.head(3).to_dict("records"))),
        )


def _change(row: Any) -> str:
    def moved(figure: str, style: str) -> str:
        low, high = row[f"{figure}_change_low"], row[f"{figure}_change_high"]
        span = "" if math.isnan(low) else f" (a change of {low:+{style}} to {high:+{style}})"
        return f"{row[f'baseline_{figure}']:{style}} to {row[figure]:{style}}{span}"

    why = f", since {row['reason']}" if row["reason"] else ""
    cost = "" if pd.isna(row["test_acc"]) else f" Accuracy goes from {moved('test_acc', '.1%')}."
    if not cost and pd.notna(row.get("utility")):
        cost = f" Utility goes from {row['baseline_utility']:.3f} to {row['utility']:.3f}."
    return (
        f"{row['model']}, attacked by {row['attack']} ({row['sampler']}, {row['edge_access']}): "
        f"{row['effect']}{why}. The AUC goes from {moved('auc', '.3f')}, and the TPR at 1% FPR "
        f"from {moved('tpr_at_1pct', '.1%')}.{cost}"
    )


def comparison_findings(results: Results) -> Findings:
    covers = (_COVERS[over] for over in dict.fromkeys(results.summary["over"]))
    yield (
        wording.SURENESS,
        f"{' '.join(covers)} The {2 * len(results.summary)} intervals of AUC and TPR hold "
        "together with 95% confidence, so more comparisons make each wider.",
    )
