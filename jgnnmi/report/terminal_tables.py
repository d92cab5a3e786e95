"""Which rows and columns of each command's results the terminal shows."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from jgnnmi.report.selection import SPLIT, VIEW, groups, matching
from jgnnmi.report.wording import rounded_down, with_variant
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import setting_columns

# Each table's title, its rows, and the names of its columns. A ± after a name adds its interval.
# The columns before a | describe a target, and are printed only in the first of its rows.
Tables = Iterator[tuple[str, pd.DataFrame, str]]

_GUARANTEE_AXES = ("sampler", "train_fraction", "setting", "edge_access")


def study_tables(results: Results) -> Tables:
    names = "model edge_access | attack"
    for first, cells in groups(results.summary, SPLIT):
        attack = (cells["attack"] + " " + cells["blind_of"]).str.strip()
        targets = _named(cells.sort_values("blind_of", kind="stable").drop_duplicates(VIEW))
        figures = "train_acc test_acc utility majority_acc balanced_acc gap"
        yield _split_title(first), targets, f"model edge_access {figures}"
        figures = "advantage± null_advantage heldout_advantage auc tpr_at_1pct"
        yield "Attacks", _named(cells.assign(attack=attack)), f"{names} {figures}"
        if len(added := matching(results.tables.get("added"), first, SPLIT)):
            added = _named(added.rename(columns={"strongest_attack": "attack"}))
            figures = "advantage_with_target advantage_with_blind added_advantage± added_auc±"
            yield "What the model adds to the controls", added, f"{names} {figures}"
    yield from _guarantees(results)


def reproduction_tables(results: Results) -> Tables:
    columns = "model edge_access train_acc test_acc gap advantage errata"
    for first, cells in groups(results.summary, SPLIT):
        yield f"{_split_title(first)}: ours/published", _named(cells), columns
    title = "Mean degree of the training graph (Table II): ours/published"
    yield title, results.tables["degrees"], "dataset sampler train_fraction train_degree"
    columns = "figure cells mean_absolute_difference largest_absolute_difference"
    yield "Difference from the paper", results.tables["agreement"], columns


def gap_paper_tables(results: Results) -> Tables:
    for first, cells in groups(results.summary, ["dataset"]):
        in_table = cells.dropna(subset="published_test_acc")
        name = f"{first['dataset']}, standing in for" if first["stand_in"] else "The paper's"
        columns = "model chosen_hops chosen_max_degree val_acc test_acc"
        if len(in_table):
            yield (
                f"{name} {first['graph']} (Table 2): ours/published",
                _named(in_table, " "),
                columns,
            )
        ours = _named(cells.drop(columns="published_test_acc"), " ")
        yield "Accuracy against epsilon (Figure 6)", ours, f"{columns}±"


def hardening_tables(results: Results) -> Tables:
    cells = results.summary
    defence = cells["defence"].str.replace("+", " +")
    cells = cells.assign(
        defence=defence.mask(cells["stage"] == "confirmed", defence + "\n(confirmed)"),
        effect=cells["effect"].mask(cells["recommended"], "recommended"),
    )
    figure = "test_acc" if cells["test_acc"].notna().any() else "utility"
    yield _dataset(cells.iloc[0]), cells, f"defence effect {figure} auc tpr_at_1pct auc_change±"


def comparison_tables(results: Results) -> Tables:
    columns = "model attack effect auc_change± tpr_at_1pct_change± test_acc_change±"
    for first, cells in groups(results.summary, ["results"]):
        model = cells["model"] + "\n" + cells["sampler"] + ", " + cells["edge_access"]
        yield f"{first['results']} less {first['baseline']}", cells.assign(model=model), columns


def training_tables(results: Results) -> Tables:
    cells = _named(results.summary.assign(variant=""), " ")  # settings have their own columns
    figures = "noise_multiplier val_acc test_acc± majority_acc"
    yield _dataset(cells.iloc[0]), cells, " ".join(["model", *setting_columns(results), figures])
    yield from _guarantees(results)


def prediction_tables(results: Results) -> Tables:
    row = results.summary.drop(columns="variant").iloc[0]
    yield "summary.csv", pd.DataFrame({"column": row.index, "value": row.array}), "column value"
    yield from _guarantees(results)


def calibration_tables(results: Results) -> Tables:
    columns = ["model epsilon delta", *setting_columns(results), "train_nodes noise_multiplier"]
    yield "Noise for the budget", results.summary, " ".join(columns)
    yield from _guarantees(results)


def link_tables(results: Results) -> Tables:
    title, cells = _dataset(results.summary.iloc[0]), _named(results.summary)
    figures = "auc± tpr_at_1pct precision± chance_precision epsilon_spent"
    yield title, cells, f"model | attack {figures}"
    if "same_class_auc" in cells:  # earlier releases have none
        figures = "same_class_auc± same_class_tpr_at_1pct same_class_precision±"
        yield "Pairs whose two nodes have the same class", cells, f"model | attack {figures}"
    yield from _guarantees(results)


def verification_tables(results: Results) -> Tables:
    runs = _named(results.runs, " ")
    bounds = runs[runs["bound"] != "none"]  # the other checks look for faults, and have no epsilon
    runs = runs.assign(
        claimed=bounds["claimed_epsilon"],
        at_least=bounds["epsilon_lower"].map(rounded_down),
        bound=bounds["bound"].str.removeprefix("one_run_"),
    )
    yield "Epsilon of each part", runs, "model | check verdict claimed at_least bound"


def _guarantees(results: Results) -> Tables:
    """A row for each noisy module of each private cell."""
    if (table := results.tables.get("guarantees")) is None:
        return
    by_model = table.groupby("model")
    varying = [n for n in _GUARANTEE_AXES if n in table and (by_model[n].nunique() > 1).any()]
    names, units = [], []
    for row in table.to_dict("records"):
        axes = (f"fraction {row[n]:g}" if n == "train_fraction" else row[n] for n in varying)
        names.append("\n".join([_model(row), *axes]))
        units.append(row["unit"].replace("_", "\n") + ("\nunproved" if row.get("gaps") else ""))
    yield (
        "Guarantees: epsilon spent in all, and by each module alone",
        table.assign(model=names, protects=units, edge_reads=table["releases"]),
        "model protects epsilon_spent delta edge_reads | module noise_std module_epsilon",
    )


def _named(cells: pd.DataFrame, separator: str = "\n") -> pd.DataFrame:
    return cells.assign(model=[_model(row, separator) for row in cells.to_dict("records")])


def _model(row: Any, separator: str = "\n") -> str:
    """The model and its budget, then a line for each of its own settings and its diverged runs."""
    name = row["model"]
    if row["epsilon"] < float("inf"):
        name += f"{separator}ε {row['epsilon']:g}"
    diverged = f"\n{row['diverged']} diverged" if row.get("diverged") else ""
    return with_variant(name, row) + diverged


def _dataset(row: pd.Series) -> str:
    return f"{row['dataset']} (synthetic)" if row["synthetic"] else row["dataset"]


def _split_title(row: pd.Series) -> str:
    title = f"{_dataset(row)}, {row['setting']}, {row['sampler']} {100 * row['train_fraction']:g}%"
    ran_dry = row["train_fraction"] - row["train_share"] > 0.005
    return f"{title} (reached {row['train_share']:.1%})" if ran_dry else title
