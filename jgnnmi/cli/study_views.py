"""A study and a reproduction, for the terminal."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.cli.privacy_views import show_guarantees
from jgnnmi.cli.terminal import (
    dataset_title,
    number,
    rows_of,
    show_cautions,
    show_findings,
    show_footer,
    show_list,
    show_table,
    with_interval,
    with_variant,
)
from jgnnmi.report.first_screen import membership_in_short
from jgnnmi.report.membership_findings import bound_findings, private_leaks
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import labelled

_STUDY_LEGEND = (
    "± is half the width of a 95% interval: over splits, or in an audit over nodes. Majority is "
    "the test accuracy of always naming the commonest class, and Balanced the mean recall over "
    "the classes. Adv. is the paper's advantage, the best TPR - FPR over thresholds. Null is "
    "what random scores get by that rule. Held is the advantage at a threshold chosen on the "
    "attacker's training part. TPR is at 1% FPR. The controls degree, prior, label, features and "
    "blind never read the target."
)
_TARGET = ["model", "epsilon", "variant", "edge_access"]
_UNRESOLVED = "* Too few non-members are scored to resolve that FPR."


def show_study(results: Results, out: Path) -> None:
    results = labelled(results)
    show_cautions(results)
    added = dict(_by_split(results.tables["added"])) if "added" in results.tables else {}
    for title, cells in _by_split(results.summary):
        targets = cells.sort_values("blind_of", kind="stable").drop_duplicates(_TARGET)
        header = ["Model", "Edges", "Train", "Test", "Majority", "Balanced", "Gap %"]
        show_table(title, header, map(_target_row, rows_of(targets)), text_columns=2)
        header = ["Model", "Edges", "Attack", "Adv.", "Null", "Held", "AUC", "TPR"]
        show_table("Attacks", header, _attack_rows(cells), text_columns=3)
        if title in added:
            header = ["Model", "Edges", "Attack", "Adv.", "Without", "Adv. added", "AUC added"]
            rows = map(_added_row, rows_of(added[title]))
            show_table("What the model adds to the controls", header, rows, text_columns=3)
    if leaks := private_leaks(results):
        show_list("Private targets that leak more", leaks)
    show_guarantees(results, ["sampler", "train_fraction", "setting", "edge_access"])
    if "bounds" in results.tables:
        show_list("Bounds on the advantage", bound_findings(results))
    if "attacks" in results.tables:
        attacks = results.tables["attacks"]
        lacking = attacks[~attacks["allowed"]].groupby("needs", sort=False)
        wanted = [f"{', '.join(rows['attack'])}: {needs}" for needs, rows in lacking]
        show_list("These attacks need more", wanted or ["none"])
    show_findings(membership_in_short(results))
    unresolved = ((results.summary["runs"] > 0) & ~results.summary["tpr_at_1pct_resolved"]).any()
    show_footer([_STUDY_LEGEND, *[_UNRESOLVED] * int(unresolved)], results, out)


def _target_row(cell: Any) -> list[str]:
    accuracies = cell.train_acc, cell.test_acc, cell.majority_acc, cell.balanced_acc
    return [*_names(cell), *(number(value, 2) for value in accuracies), number(cell.gap, 1)]


def _attack_rows(cells: pd.DataFrame) -> Iterator[list[str]]:
    """A target's names stand once, beside its first attack."""
    previous = None
    for cell in rows_of(cells):
        target = _names(cell)
        yield [
            *([""] * len(target) if target == previous else target),
            f"{cell.attack} {cell.blind_of}".strip(),
            with_interval(cell.advantage, cell.advantage_low, cell.advantage_high),
            number(cell.null_advantage, 2),
            number(cell.heldout_advantage, 2),
            number(cell.auc, 2),
            number(cell.tpr_at_1pct, 2) + "*" * (cell.runs and not cell.tpr_at_1pct_resolved),
        ]
        previous = target


def _added_row(cell: Any) -> list[str]:
    return [
        with_variant(cell.model + f" ε {cell.epsilon:g}" * (cell.epsilon < math.inf), cell),
        cell.edge_access,
        cell.strongest_attack,
        number(cell.advantage_with_target, 2),
        number(cell.advantage_with_blind, 2),
        _gain(cell.added_advantage, cell.added_advantage_low, cell.added_advantage_high),
        _gain(cell.added_auc, cell.added_auc_low, cell.added_auc_high),
    ]


def _gain(mean: float, low: float, high: float) -> str:
    return "none shown" if mean <= 0 or low <= 0 else with_interval(mean, low, high)


def show_reproduction(results: Results, out: Path) -> None:
    results = labelled(results)
    show_cautions(results)
    figures = {"train_acc": 2, "test_acc": 2, "gap": 1, "advantage": 2}
    for title, cells in _by_split(results.summary):
        rows = [
            [*_names(cell), *(_pair(cell, *figure) for figure in figures.items()), cell.errata]
            for cell in rows_of(cells)
        ]
        header = ["Model", "Edges", "Train", "Test", "Gap %", "Advantage", "Errata"]
        show_table(title, header, rows, text_columns=2)
    show_table(
        "Mean degree of the training graph (Table II)",
        ["Dataset", "Sampler", "Fraction", "Degree"],
        [
            [row.dataset, row.sampler, f"{row.train_fraction:.0%}", _pair(row, "train_degree", 2)]
            for row in rows_of(results.tables["degrees"])
        ],
        text_columns=2,
    )
    show_table(
        "Absolute difference from the paper",
        ["Figure", "Cells", "Mean", "Largest"],
        [
            [figure, str(cells), number(mean, 4), number(largest, 4)]
            for figure, cells, mean, largest, *_ in rows_of(results.tables["agreement"])
        ],
        text_columns=1,
    )
    show_footer(["Each pair is ours / published."], results, out)


def _by_split(summary: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    shared = ["dataset", "setting", "train_fraction", "sampler"]
    for _, cells in summary.groupby(shared, sort=False):
        first = cells.iloc[0]
        name = dataset_title(first)
        share = f"{100 * first.train_fraction:g}%"
        if first.train_fraction - first.train_share > 0.005:
            share += f" (reached {first.train_share:.1%})"
        yield f"{name}, {first.setting}, {first.sampler} {share}", cells


def _names(cell: Any) -> list[str]:
    diverged = f"\n{cell.diverged} diverged" if cell.diverged else ""
    model = cell.model if cell.unit == "none" else f"{cell.model}\nε {cell.epsilon:g}"
    return [with_variant(model, cell), cell.edge_access + diverged]


def _pair(row: Any, figure: str, places: int) -> str:
    ours, published = getattr(row, figure), getattr(row, f"published_{figure}")
    return f"{number(ours, places)}/{number(published, places)}"
