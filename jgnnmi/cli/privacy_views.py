"""Trainings, predictions, calibrations and their guarantees, for the terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jgnnmi.cli.terminal import (
    dataset_title,
    number,
    rows_of,
    show_cautions,
    show_findings,
    show_footer,
    show_list,
    show_records,
    show_table,
    with_interval,
    with_variant,
)
from jgnnmi.report.first_screen import gate_findings
from jgnnmi.report.guarantee_findings import (
    AUDIENCE,
    OVER_BOUND,
    audience_finding,
    joint_findings,
    limits_of,
    over_bound_findings,
)
from jgnnmi.report.labels import rounded_down
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import labelled, setting_columns

_TRAIN_LEGEND = (
    "Accuracy in percent: the mean over repeats on one split, with a 95% bootstrap interval. The "
    "column saved_model in summary.csv names each cell's model."
)


def show_training(results: Results, out: Path) -> None:
    show_cautions(results)
    used = results.summary.replace("", None).notna().any()
    settings = [name for name in setting_columns(results) if used[name]]
    rows = [
        [
            cell.model + (f"\n{cell.diverged} diverged" if cell.diverged else ""),
            *(_text(getattr(cell, name)) for name in ["epsilon", *settings, "noise_multiplier"]),
            number(100 * cell.val_acc, 1),
            number(100 * cell.test_acc, 1),
            _percent_range(cell.test_acc_low, cell.test_acc_high),
        ]
        for cell in rows_of(results.summary)
    ]
    header = ["Model", "Epsilon", *map(_heading, settings), "Noise", "Val.", "Test", "Interval"]
    show_table(dataset_title(results.summary.iloc[0]), header, rows, text_columns=1)
    show_guarantees(results)
    majority = results.summary["majority_acc"].mean()
    guess = f"Always naming the commonest class gets {number(100 * majority, 1)} on the test nodes."
    show_footer([_TRAIN_LEGEND, guess], results, out)


def show_prediction(results: Results, out: Path) -> None:
    show_records(results.summary, as_json=False)
    print()
    show_list(AUDIENCE, [audience_finding(results)])
    show_guarantees(results)
    show_footer(["predictions.csv has a row a node."], results, out)


def show_calibration(results: Results, as_json: bool) -> None:
    if as_json:
        show_records(results.summary, as_json=True)
        return
    settings = setting_columns(results)
    columns = ["model", "epsilon", "delta", *settings, "train_nodes", "noise_multiplier"]
    header = ["Model", "Epsilon", "Delta", *map(_heading, settings), "Nodes", "Noise multiplier"]
    rows = [list(map(_text, row)) for row in rows_of(results.summary[columns])]
    show_table("Noise for the budget", header, rows, text_columns=1)
    show_guarantees(results)
    show_footer(["These figures are rounded. Take the noise to use from --json."], results, None)


def show_links(results: Results, out: Path) -> None:
    show_cautions(results)
    summary = labelled(results).summary
    rows = [
        [
            with_variant(row.model, row),
            row.attack,
            _text(row.epsilon),
            with_interval(row.auc, row.auc_low, row.auc_high),
            with_interval(row.precision, row.precision_low, row.precision_high),
            number(row.chance_precision, 3),
            number(row.tpr_at_1pct, 2),
            number(row.same_class_auc, 2),
            f"{row.epsilon_spent:.4g}",
        ]
        for _, row in summary.iterrows()
    ]
    header = ["Model", "Attack", "Epsilon", "AUC", "Precision", "Chance", "TPR", "Same", "Spent"]
    show_table(dataset_title(summary.iloc[0]), header, rows, text_columns=2)
    show_guarantees(results)
    show_findings(gate_findings(results))
    legend = (
        "Means over repeats; ± is half the width of a 95% interval. Precision is among as many "
        "guesses as there are edges. TPR is at 1% FPR, and Same is the AUC among pairs of one "
        "class. The control features reads no model."
    )
    show_footer([legend], results, out)


def show_verification(results: Results, out: Path) -> None:
    results = labelled(results)
    runs, first = results.runs, results.summary.iloc[0]
    header = ["Model", "Check", "Verdict", "Claimed", "At least", "Bound"]
    rows = [
        [
            with_variant(f"{row.model} ε {row.epsilon:g}", row),
            *row[["check", "verdict"]],
            *(
                ["-"] * 3
                if row.bound == "none"
                else [
                    number(row.claimed_epsilon, 2),
                    number(rounded_down(row.epsilon_lower), 2),
                    row.bound.removeprefix("one_run_"),
                ]
            ),
        ]
        for _, row in runs.iterrows()
    ]
    show_table("Epsilon of each part", header, rows, text_columns=3)
    if faults := [f"{row.model}: {row.fault}." for row in rows_of(runs) if row.fault]:
        show_list("Faults", faults)
    if beyond := over_bound_findings(results):
        show_list(OVER_BOUND, beyond)
    legend = (
        "For each method, budget and setting, the verdicts and bounds hold together at "
        f"{100 * first.confidence:g}% confidence, "
        f"from {first.trials:,} {'trials a side' if first.game == 'pair' else 'canaries'}. A "
        "violation is an attack that beats the claimed trade-off curve. A gaussian bound assumes "
        "that the curve has that shape; runs.csv also has the general one."
    )
    show_footer([legend], results, out)


def show_guarantees(results: Results, axes: Sequence[str] = ()) -> None:
    """Each private cell's modules, named by those of `axes` that vary, and what is not covered."""
    table = labelled(results).tables.get("guarantees")
    if table is None:
        return
    by_model = table.groupby("model")
    varying = [axis for axis in axes if axis in table and (by_model[axis].nunique() > 1).any()]
    rows = []
    for _, modules in table.groupby(
        ["model", "variant", *varying, "epsilon"], sort=False, dropna=False
    ):
        first = modules.iloc[0]
        rows.append(
            [
                "\n".join([with_variant(first.model, first), *(_named(first, n) for n in varying)]),
                first.unit.replace("_", "\n") + "\nunproved" * bool(first.get("gaps")),
                *(_text(first[name]) for name in ("epsilon_spent", "delta", "releases")),
                *(
                    "\n".join(map(_text, modules[name]))
                    for name in ("module", "noise_std", "module_epsilon")
                ),
            ]
        )
    header = ["Cell", "Protects", "Spent", "Delta", "Reads", "Module", "Noise", "Alone"]
    title = "Guarantees: epsilon spent in all and by each module alone; reads of the edges"
    show_table(title, header, rows, text_columns=2)
    if joint := joint_findings(results.summary):
        show_list("In all", joint)
    show_list("Not covered", limits_of(table))


def _named(row: pd.Series, name: str) -> str:
    """A word alone says what it is, and a number does not."""
    return (
        row[name] if isinstance(row[name], str) else f"{name.rpartition('_')[2]} {_text(row[name])}"
    )


def _heading(name: str) -> str:
    return name.replace("_", "\n").capitalize()


def _percent_range(low: float, high: float) -> str:
    return "-" if pd.isna(low) else f"{number(100 * low, 1)} to {number(100 * high, 1)}"


def _text(value: Any) -> str:
    if pd.isna(value) or value == "":
        return "-"
    return f"{value:.5g}" if isinstance(value, float) else str(value)
