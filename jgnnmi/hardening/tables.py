"""From `harden`'s search to its tables."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

from jgnnmi.attacks.protocol import QUERIES, WEIGHTS
from jgnnmi.hardening.candidates import Candidate
from jgnnmi.hardening.costly_search import own_trainings
from jgnnmi.hardening.search import BASELINE, Measured, Search
from jgnnmi.results.differences import LESS, MORE, SAME, UNKNOWN
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import DEFENCE

NOT_ATTACKED = "not attacked"

_PLACE = ["dataset", "setting", "train_fraction", "sampler", "model", "epsilon"]
_ACCURACY = ["test_acc", "test_acc_low", "test_acc_high", "majority_acc", "balanced_acc"]
_LEAK = [name + end for name in ("auc", "tpr_at_1pct") for end in ("", "_low", "_high")]
_LOSS = ("utility_loss", "utility_loss_low", "utility_loss_high")
_FACTS = ["target_at_chance", "diverged", "unit", "delta", "end_to_end", "synthetic"]
_LEAST_CHANGE = 0.01  # of the AUC; among many candidates, some smaller one is clear by chance


def search_results(search: Search, recommended: Candidate | None) -> Results:
    records = search.records
    summary = pd.DataFrame(
        _row(search, each) | {"recommended": each == recommended} for each in records
    ).assign(model_access=search.terms.model_access)
    confirmed = {each: record.confirmed[0] for each, record in records.items() if record.confirmed}
    attacked = {each: record.attacked for each, record in records.items() if record.attacked}
    last = attacked | confirmed
    tables = {
        "summary": summary,
        "runs": _stacked(last.items(), "runs"),
        "search": _stacked(attacked.items(), "summary"),
        "confirmation": _stacked(confirmed.items(), "summary"),
        "canaries": _stacked(last.items(), "canaries"),
        "guarantees": _stacked(last.items(), "guarantees"),
        "risk": _stacked(confirmed.items(), "risk", strongest_only=True),
        "risk_groups": _stacked(confirmed.items(), "risk_groups", strongest_only=True),
        "risk_users": _stacked(confirmed.items(), "risk_users", strongest_only=True),
        "planted": _stacked(confirmed.items(), "planted"),
        "settings": summary[["model", DEFENCE]],
    }
    if "guarantees" in tables:  # they were measured apart, and only one is to be released
        tables["guarantees"] = tables["guarantees"].filter(regex="^(?!.*_joint$)")
    baseline = last[BASELINE].results
    kept = baseline.tables.keys() & {"class_coverage", "exchangeability", "task"}
    tables |= {name: baseline.tables[name] for name in sorted(kept)}
    cost = search.allowance
    notes = [
        *(note for each in (BASELINE, *confirmed) for note in last[each].results.notes),
        *search.notes.texts(),
        f"it took {cost.spent_trainings:,} trainings",
    ]
    filled = {name: table for name, table in tables.items() if len(table)}
    return Results(filled, tuple(dict.fromkeys(notes)))


def _row(search: Search, candidate: Candidate) -> dict[str, Any]:
    record, usual = search.records[candidate], search.records[BASELINE]
    own, baseline = record.confirmed or (record.attacked, usual.attacked)
    reference = search.reference(candidate)
    trained, before = record.confirmed or record.retrained or (record.trained, reference)
    judged = [before.change_from(trained, figure) for figure in search.terms.figures]
    loss = max(judged, key=lambda each: each.mean)
    cell = trained.strongest
    searched = {
        name: reference.strongest[name] + record.trained.change_from(reference, name).mean
        for name in ("test_acc", "utility")
    }
    for name in ("auc", "tpr_at_1pct"):
        searched[name] = record.attacked.strongest[name] if record.attacked else math.nan
    return {
        **cell[_PLACE],
        DEFENCE: candidate.name,
        "edge_access": cell["edge_access"],
        "attack": _attack_of(own) if own else "",
        "stage": "confirmed" if record.confirmed else "attacked" if own else "screened",
        "effect": "baseline" if candidate == BASELINE else _effect(own, baseline),
        **cell[_ACCURACY],
        "accuracy_loss": before.change_from(trained, "test_acc").mean,
        "balanced_accuracy_loss": before.change_from(trained, "balanced_acc").mean,
        "utility": cell["utility"],
        **dict(zip(_LOSS, (loss.mean, *loss.interval()), strict=True)),
        "within_loss": bool(trained.is_sound and trained.loss_from(before) <= search.max_loss),
        **_leak(own),
        **{f"auc_with_{access}": _auc_with(own, access) for access in (QUERIES, WEIGHTS)},
        "on_stand_in": bool(search.stand_in and not record.confirmed and own_trainings(candidate)),
        **{f"search_{name}": value for name, value in searched.items()},
        **_change("auc_change", record.attacked, usual.attacked),
        **_change("confirmed_auc_change", *record.confirmed or (None, None)),
        **cell[_FACTS],
        "max_accuracy_loss": search.max_loss,
    }


def _leak(own: Measured | None) -> dict[str, Any]:
    leak: dict[str, Any] = dict.fromkeys([*_LEAK, "canary_auc", "epsilon_spent"], math.nan)
    leak |= {"tpr_at_1pct_resolved": False, "splits": 0, "shadows": 0}
    if own and "canaries" in own.results.tables:
        leak["canary_auc"] = own.results.tables["canaries"]["auc"].max()
    return leak | (own.strongest.filter(list(leak)).to_dict() if own else {})


def _auc_with(own: Measured | None, model_access: str) -> float:
    if not own or (model_access == WEIGHTS and WEIGHTS not in list(own.results.summary["attack"])):
        return math.nan
    return float(own.strongest_with(model_access)["auc"])


def _change(name: str, own: Measured | None, baseline: Measured | None) -> dict[str, float]:
    values = [math.nan] * 3
    if own and baseline and own is not baseline:
        change = own.change_from(baseline, "auc")
        values = [change.mean, *change.interval()]
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _effect(own: Measured | None, baseline: Measured | None) -> str:
    if not (own and own.is_sound):
        return UNKNOWN if own else NOT_ATTACKED
    mean, low, high = _change("", own, baseline).values()
    return SAME if abs(mean) < _LEAST_CHANGE or low <= 0 <= high else MORE if low > 0 else LESS


def _attack_of(measured: Measured) -> str:
    """Under `strongest`, the one that it chose most often."""
    return str((measured.strongest.get("chosen") or measured.strongest["attack"]).split()[0])


def _stacked(
    found: Iterable[tuple[Candidate, Measured]], name: str, strongest_only: bool = False
) -> pd.DataFrame:
    tables = []
    for candidate, measured in found:
        if (table := measured.results.tables.get(name)) is not None:
            table = table[table["attack"] == _attack_of(measured)] if strongest_only else table
            tables.append(table.assign(**{DEFENCE: candidate.name}))
    whole = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()
    return whole.fillna({"chosen": ""})
