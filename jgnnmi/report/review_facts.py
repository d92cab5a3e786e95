"""What a review may say of a results folder.

Nothing is copied from a folder but numbers, and words from our own lists. So no id, name of a
class or a file, note or hash can get into a review, whatever the folder holds.
"""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.links import LINK_ATTACKS
from jgnnmi.attacks.protocol import MODEL_ACCESS
from jgnnmi.attacks.registry import ATTACKS, BLIND, STRONGEST
from jgnnmi.defences.registry import DEFENCES
from jgnnmi.methods.registry import METHODS
from jgnnmi.methods.unlearning import WAYS
from jgnnmi.report.evidence_findings import least_leak
from jgnnmi.report.selection import VIEW, best_control, groups, link_attacks, real_attacks
from jgnnmi.report.sensitivity import sensitivity_of
from jgnnmi.results.caveats import understated, untried
from jgnnmi.results.tables import NO_VIOLATION, VIOLATED, Results, strongest_of
from jgnnmi.results.variants import labelled
from jgnnmi.splits.registry import SAMPLERS
from jgnnmi.splits.split import EDGE_ACCESS, SETTINGS
from jgnnmi.tasks.registry import TASKS

FEWEST = 10  # in any group of which a figure is given
MEMBERSHIP, DELETION, ATTRIBUTE, LINKS, PEOPLE, CLAIM = (
    "membership inference",
    "deletion",
    "attribute inference",
    "link inference",
    "the worst-off members",
    "a test of the guarantee",
)

_OWN = "own"  # stands for any name that a user chose
_UNITS = ("node", "undirected_edge", "directed_edge")
_WORDS = {*METHODS, *ATTACKS, *LINK_ATTACKS, *DEFENCES, *SAMPLERS, *TASKS, *WAYS, *_UNITS}
_WORDS |= {*EDGE_ACCESS, *SETTINGS, *MODEL_ACCESS, STRONGEST, BLIND, VIOLATED, NO_VIOLATION}
_WORDS |= {
    "audited",
    "given",
    "deletion",
    "scores",
    "True",
    "False",
    "auto",
    "on",
    "off",
    "sum",
    "mean",
}
_WORDS |= {"relu", "elu", "undirected", "directed", "tight", "rdp", "inf"}
_NUMBER = re.compile(r"-?\d{1,19}(\.\d*)?(e[-+]?\d+)?")
# The flags that decide a test, beside the methods' settings. No other is shown: with the seed,
# whoever has the graph could draw the members again.
_FLAGS = """task models defences epsilons delta edge_unit accountant attacks shadows model_access
edge_access setting samplers train_fractions splits seeds repeats feature_scaling unlearning
unlearning_epochs unlearning_rate ascent_weight max_auc max_tpr max_leak max_accuracy_loss trials"""
_SETTINGS = {name for method in METHODS.values() for name in method.settings()}

Facts = dict[str, Any]


def folder_facts(results: Results, manifest: Mapping[str, Any]) -> Facts:
    results, command, run = labelled(results), manifest["command"], manifest.get("run", {})
    tests = list(_TESTS.get(command, lambda *_: iter(()))(results, run))
    flags = {name: ours(run[name]) for name in (*_FLAGS.split(), *sorted(_SETTINGS)) if name in run}
    if command == "attributes" and tests:
        flags["attribute"] = tests[0]["attribute"]
    if any(test["model"]["name"] == "audited" for test in tests) and command != "audit":
        flags.pop("models", None)  # only the config's default, beside a user's own model
    is_few = command == "people" and len(results.summary) < FEWEST
    hides_gates = is_few or any("withheld" in test for test in tests)
    version = re.fullmatch(r"[\w.+]{1,20}", str(manifest["versions"]["jgnnmi"]))
    return {
        "command": command if command in _COMMANDS else _OWN,
        "task": ours(results.tables.get("task", {}).get("task", ["node_classification"])[0]),
        "synthetic_data": any(results.summary.get("synthetic", ())),
        "tests": tests,
        "guarantees": list(_guarantees(results)),
        "gates": [] if hides_gates else gates_of(results),
        "gates_withheld": hides_gates and "gates" in results.tables,
        "trainings_failed": bool(np.any(results.summary.get("diverged", ()))),
        "inputs_in_doubt": "doubts" in results.tables,
        "needed_attacks_not_run": [
            ours(found[1])
            if (found := re.match(r"the attack (\w+) ", reason))
            else "a strong attack"
            for reason in (
                untried(results) if command in ("study", "audit", "deletion", "people") else ()
            )
        ],
        "reasons_for_a_larger_leak": len(understated(results)),
        "repeat": {"jgnnmi": version[0] if version else "", "flags": flags},
    }


def ours(text: Any) -> str:
    """The text, if it is made of our own words and their numbers; any other part becomes `own`."""

    def part(word: str) -> str:
        name, *numbers = word.split(":")
        is_known = name in _WORDS or (_NUMBER.fullmatch(name) and not numbers)
        return word if is_known and all(map(_NUMBER.fullmatch, numbers)) else _OWN

    return re.sub(r"[^,+]+(?:(?<=\de)\+\d+)?", lambda found: part(found[0].strip()), str(text))


def _name(text: Any) -> str:
    """As `ours`, for a name, which is never a bare number."""
    return _OWN if _NUMBER.fullmatch(str(text)) else ours(text)


def _number(value: Any) -> float | None:
    return round(float(value), 4) if pd.notna(value) and math.isfinite(value) else None


def _figure(row: Any, name: str) -> Facts | None:
    if pd.isna(row.get(name)) or not row.get(f"{name}_resolved", True):
        return None
    ends = {"value": "", "low": "_low", "high": "_high"}
    return {key: _number(row.get(name + end)) for key, end in ends.items()}


def _model(results: Results, row: Any) -> Facts:
    table = results.tables.get("settings", pd.DataFrame(columns=["model"]))
    own = table[table["model"] == row["model"]] if row["model"] in METHODS else pd.DataFrame()
    settings = {
        name: row.get(name, own[name].iloc[0] if len(own) else None)
        for name in sorted(_SETTINGS & set(own))
    }
    defence = str(row.get("defence", "none")).partition(" at epsilon")[0]
    return {
        "name": _name(row["model"]),
        "settings": {name: ours(value) for name, value in settings.items() if pd.notna(value)},
        "defence": _name(defence) if defence in DEFENCES or defence not in METHODS else "none",
        "epsilon": _number(row.get("epsilon")),
        "accuracy": _number(row.get("test_acc")),
        "utility": _number(row.get("utility")),
        "no_better_than_guessing": bool(pd.notna(flag := row.get("target_at_chance")) and flag),
    }


def _attacker(results: Results, rows: pd.DataFrame, run: Mapping[str, Any]) -> Facts:
    attacks, first = list(dict.fromkeys(map(_name, rows["attack"]))), rows.iloc[0]
    stored = results.tables.get("attacker", {}).get("access", [run.get("model_access")])[0]
    access = first.get("model_access", stored)
    return {
        "model_access": access if access in MODEL_ACCESS else None,
        "query_graph": ours(first.get("edge_access", "all_edges")),
        "shadows": int(rows["shadows"].max()) if "shadows" in rows else 0,
        "attacks": attacks,
    }


def _leak_test(kind: str, results: Results, cells: pd.DataFrame, run: Mapping[str, Any]) -> Facts:
    best = strongest_of(cells)
    found, control = sensitivity_of(results, best), best_control(results, best)
    test: Facts = {
        "kind": kind,
        "model": _model(results, best),
        "attacker": _attacker(results, cells, run),
    }
    if min(found.members, found.non_members) < FEWEST:
        return test | {
            "model": test["model"] | {"accuracy": None, "utility": None},
            "withheld": True,
        }
    planted = found.planted
    return test | {
        "sample": {
            "members": found.members,
            "non_members": found.non_members,
            "models": int(best["splits"]),
        },
        "result": {
            "attack": _name(best["attack"]),
            "auc": _figure(best, "auc"),
            "tpr_at_1pct": _figure(
                cells[cells["tpr_at_1pct_resolved"]].nlargest(1, "tpr_at_1pct").squeeze().to_dict()
                if cells["tpr_at_1pct_resolved"].any()
                else {},
                "tpr_at_1pct",
            ),
            "control_auc": None if control is None else _number(control["auc"]),
        },
        "limit": {
            "least_auc": _number(found.auc),
            "least_tpr_at_1pct": _number(found.tpr),
            "planted_leak_found": None if planted is None else bool(planted["found"]),
        },
    }


def _views(results: Results) -> Iterator[pd.DataFrame]:
    cells = real_attacks(results.summary).dropna(subset="auc")
    return (rows for _, rows in groups(cells, VIEW))


def _membership(results: Results, run: Mapping[str, Any]) -> Iterator[Facts]:
    return (_leak_test(MEMBERSHIP, results, cells, run) for cells in _views(results))


def _hardening(results: Results, run: Mapping[str, Any]) -> Iterator[Facts]:
    """Only the confirmation, which is on splits that the search never saw."""
    for first, cells in groups(
        results.tables.get("confirmation", results.summary[:0]), ["defence"]
    ):
        runs = results.runs[results.runs["defence"] == first["defence"]]
        if run.get("model_access") == "queries":
            cells = cells[~(cells["attack"] + cells["chosen"].fillna("")).str.contains("weights")]
        yield from _membership(Results({**results.tables, "summary": cells, "runs": runs}), run)


def _deletion(results: Results, run: Mapping[str, Any]) -> Iterator[Facts]:
    ways = results.tables["deletion"].set_index("unlearning")
    for cells in _views(results):
        way = ways.loc[name := cells["unlearning"].iloc[0]]
        test = _leak_test(DELETION, results, cells, run)
        if "result" in test:
            test["result"] |= {
                key: _figure(way, key) for key in ("auc_with_older", "remaining_auc")
            }
        facts = {"way": _name(name), "real": bool(way["is_real"]), "cost": _number(way["cost"])}
        yield test | {"unlearning": facts}


def _attributes(results: Results, run: Mapping[str, Any]) -> Iterator[Facts]:
    for _, row in results.summary.dropna(subset="auc").iterrows():
        attacker = {
            "model_access": "queries",
            "query_graph": "all_edges",
            "shadows": 0,
            "attacks": ["attribute"],
        }
        # The column's heading, without any category.
        column = str(row["attribute"]).partition("=")[0]
        test = {
            "kind": ATTRIBUTE,
            "attribute": column,
            "model": _model(results, row),
            "attacker": attacker,
        }
        sample = {name: int(row[name]) for name in ("members", "non_members")}
        if min(sample.values()) < FEWEST:
            yield test | {"withheld": True}
            continue
        result = {
            name: _figure(row, name) for name in ("leak", "auc", "imputation_auc", "non_member_auc")
        }
        limit = {"least_leak": _number(least_leak(row))}
        yield test | {
            "sample": sample | {"models": int(row["splits"])},
            "result": result,
            "limit": limit,
        }


def _links(results: Results, run: Mapping[str, Any]) -> Iterator[Facts]:
    cells, control = link_attacks(results.summary.dropna(subset="auc"))
    for first, rows in groups(cells, ["model", "epsilon", "variant"]):
        best = rows.loc[rows["auc"].idxmax()]
        test = {
            "kind": LINKS,
            "model": _model(results, first),
            "attacker": _attacker(results, rows, run),
        }
        if results.runs.get("nodes", pd.Series(FEWEST)).min() < 2 * FEWEST:
            yield test | {"withheld": True}
            continue
        result = {
            "attack": _name(best["attack"]),
            **{k: _figure(best, k) for k in ("auc", "tpr_at_1pct")},
        }
        yield test | {"result": result | {"control_auc": _number(control["auc"].max())}}


def _people(results: Results, run: Mapping[str, Any]) -> Iterator[Facts]:
    """Nothing about those who were named, nor how many they are."""
    cells, (everyone, worst) = (
        results.tables["attacks"],
        results.tables["worst_off"].to_dict("records"),
    )
    test = _leak_test(PEOPLE, Results({**results.tables, "summary": cells}), cells, run)
    if "result" in test and worst["people"] >= FEWEST:
        test["result"] |= {"worst_off_auc": _figure(worst, "auc")}
        test["sample"] |= {"worst_off": int(worst["people"]), "people": int(everyone["people"])}
    yield test


def _claims(results: Results, run: Mapping[str, Any]) -> Iterator[Facts]:
    for first, rows in groups(results.summary, ["model", "epsilon"]):
        result = {"violated": bool((rows["verdict"] == VIOLATED).any())}
        lower = {"epsilon_lower": _number(rows["epsilon_lower"].max())}
        yield {"kind": CLAIM, "model": _model(results, first), "result": result | lower}


def _guarantees(results: Results) -> Iterator[Facts]:
    table = results.tables.get("guarantees")
    if table is None:
        return
    if "recommended" in results.summary:  # harden's other candidates are not the model
        table = table[table["defence"].isin(results.summary.query("recommended")["defence"])]
    for first, rows in groups(
        table[table["epsilon_spent"] < math.inf], ["model", "epsilon", "unit"]
    ):
        yield {
            "model": _name(first["model"]),
            "unit": ours(first["unit"]),
            "epsilon": math.ceil(rows["epsilon_spent"].max() * 1e4) / 1e4,
            "delta": float(rows["delta"].max()),
            "for_release": bool(rows["for_release"].all()),
        }


def gates_of(results: Results) -> list[Facts]:
    if "gates" not in results.tables:
        return []
    return [
        {"figure": first["figure"] if first["figure"] in ("auc", "tpr_at_1pct", "leak") else _OWN}
        | {"limit": float(first["limit"]), "passed": bool(rows["passed"].all())}
        for first, rows in groups(results.tables["gates"], ["figure", "limit"])
    ]


_TESTS = {
    **dict.fromkeys(("study", "audit", "reproduce"), _membership),
    "harden": _hardening,
    "deletion": _deletion,
    "attributes": _attributes,
    "links": _links,
    "people": _people,
    "verify": _claims,
}
_COMMANDS = (*_TESTS, "train", "predict", "compare")
