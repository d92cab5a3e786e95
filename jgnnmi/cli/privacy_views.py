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
    show_footer,
    show_list,
    show_records,
    show_table,
    with_interval,
)
from jgnnmi.report.guarantee_findings import (
    OVER_BOUND,
    joint_findings,
    limits_of,
    over_bound_findings,
)
from jgnnmi.report.labels import rounded_down
from jgnnmi.results.tables import Results

_SETTINGS = ["hops", "max_degree", "encoder"]
_TRAIN_LEGEND = (
    "Accuracy in percent: the mean over repeats on one split, with a 95% bootstrap interval. The "
    "column saved_model in summary.csv names each cell's model."
)


def show_training(results: Results, out: Path) -> None:
    show_cautions(results)
    rows = [
        [
            cell.model + (f"\n{cell.diverged} diverged" if cell.diverged else ""),
            *(_text(getattr(cell, name)) for name in ["epsilon", *_SETTINGS, "noise_multiplier"]),
            number(100 * cell.val_acc, 1),
            number(100 * cell.test_acc, 1),
            f"{number(100 * cell.test_acc_low, 1)} to {number(100 * cell.test_acc_high, 1)}",
        ]
        for cell in rows_of(results.summary)
    ]
    header = ["Model", "Epsilon", "Hops", "Degree", "Encoder", "Noise", "Val.", "Test", "Interval"]
    show_table(dataset_title(results.summary.iloc[0]), header, rows, text_columns=1)
    show_guarantees(results, _SETTINGS)
    majority = results.summary["majority_acc"].mean()
    guess = f"Always naming the commonest class gets {number(100 * majority, 1)} on the test nodes."
    show_footer([_TRAIN_LEGEND, guess], results, out)


def show_prediction(results: Results, out: Path) -> None:
    show_records(results.summary, as_json=False)
    print()
    show_guarantees(results, [])
    show_footer(["predictions.csv has a row a node."], results, out)


def show_calibration(results: Results, as_json: bool) -> None:
    if as_json:
        show_records(results.summary, as_json=True)
        return
    columns = ["model", "epsilon", "delta", *_SETTINGS, "train_nodes", "noise_multiplier"]
    header = ["Model", "Epsilon", "Delta", "Hops", "Degree", "Encoder", "Nodes", "Noise multiplier"]
    rows = [list(map(_text, row)) for row in rows_of(results.summary[columns])]
    show_table("Noise for the budget", header, rows, text_columns=1)
    show_guarantees(results, _SETTINGS)
    show_footer(["These figures are rounded. Take the noise to use from --json."], results, None)


def show_links(results: Results, out: Path) -> None:
    show_cautions(results)
    summary = results.summary
    rows = [
        [
            "\n".join([row.model, *_named_settings(row, _varying(summary))]),
            row.attack,
            _text(row.epsilon),
            with_interval(row.auc, row.auc_low, row.auc_high),
            with_interval(row.precision, row.precision_low, row.precision_high),
            number(row.chance_precision, 3),
            f"{row.epsilon_spent:.4g}",
        ]
        for _, row in summary.iterrows()
    ]
    header = ["Model", "Attack", "Epsilon", "AUC", "Precision", "Chance", "Spent"]
    show_table(dataset_title(summary.iloc[0]), header, rows, text_columns=2)
    show_guarantees(results, _SETTINGS)
    legend = (
        "Means over repeats; ± is half the width of a 95% interval. Precision is among as many "
        "guesses as there are edges. The control features reads no model."
    )
    show_footer([legend], results, out)


def show_verification(results: Results, out: Path) -> None:
    runs, first = results.runs, results.summary.iloc[0]
    header = ["Model", "Check", "Verdict", "Claimed", "At least", "Bound"]
    rows = [
        [
            "\n".join([f"{row.model} ε {row.epsilon:g}", *_named_settings(row, _varying(runs))]),
            *row[["check", "verdict"]],
            *(
                ["-"] * 3
                if row.bound == "none"
                else [
                    number(row.claimed_epsilon, 2),
                    number(rounded_down(row.epsilon_lower), 2),
                    row.bound,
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


def show_guarantees(results: Results, axes: Sequence[str]) -> None:
    """Each private cell's modules, named by those of `axes` that vary, and what is not covered."""
    table = results.tables.get("guarantees")
    if table is None:
        return
    names = ["model", *_varying(table, axes)]
    rows = []
    for _, modules in table.groupby([*names, "epsilon"], sort=False, dropna=False):
        first = modules.iloc[0]
        rows.append(
            [
                "\n".join([first.model, *_named_settings(first, names[1:])]),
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


def _varying(table: pd.DataFrame, axes: Sequence[str] = _SETTINGS) -> list[str]:
    return [axis for axis in axes if (table.groupby("model")[axis].nunique() > 1).any()]


def _named_settings(row: pd.Series, names: Sequence[str]) -> list[str]:
    """A name alone says what it is, and a number does not."""
    texts = {name: _text(row[name]) for name in names}
    return [
        f"{name.rpartition('_')[2]} {text}" if name in (*_SETTINGS, "train_fraction") else text
        for name, text in texts.items()
        if text != "-"
    ]


def _text(value: Any) -> str:
    if pd.isna(value) or value == "":
        return "-"
    return f"{value:.5g}" if isinstance(value, float) else str(value)
