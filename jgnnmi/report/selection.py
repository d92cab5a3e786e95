"""Picks the rows of saved tables that a finding or a figure is about."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from jgnnmi.errors import InputError
from jgnnmi.results.tables import TARGET, Results, is_control
from jgnnmi.results.variants import labelled

SPLIT = ["dataset", "setting", "train_fraction", "sampler"]
VIEW = [*TARGET, "edge_access"]  # a target, on one query graph


class NothingToDrawError(InputError):
    """These results do not hold what a figure shows."""


def table_with(results: Results, name: str, *columns: str) -> pd.DataFrame:
    table = labelled(results).tables.get(name)
    if table is None or table.empty or not set(columns) <= set(table.columns):
        raise NothingToDrawError(f"this figure needs a {name} table with {', '.join(columns)}")
    return table


def groups(table: pd.DataFrame, keys: Sequence[str]) -> Iterator[tuple[Any, pd.DataFrame]]:
    """Each group's first row, and its rows, in the table's order."""
    for _, rows in table.groupby(list(keys), sort=False, dropna=False):
        yield rows.iloc[0], rows


def matching(table: pd.DataFrame | None, row: pd.Series, keys: list[str] = VIEW) -> pd.DataFrame:
    """The rows that agree with `row` in `keys`: by default, those on its target and query graph."""
    return pd.DataFrame() if table is None else table[(table[keys] == row[keys]).all(axis=1)]


def highest(table: pd.DataFrame, figure: str = "auc") -> Any:
    return table.loc[table[figure].idxmax()]


def real_attacks(cells: pd.DataFrame) -> pd.DataFrame:
    """Without the controls."""
    return cells[~is_control(cells)]


def link_attacks(cells: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of `links` that attack a model, and those of the control `features`."""
    is_features = cells["attack"] == "features"  # earlier releases have no column `control`
    return real_attacks(cells[~is_features]), cells[is_features]


def strongest_attacks(cells: pd.DataFrame) -> pd.DataFrame:
    """The attack with the highest AUC on each target and query graph, the highest first."""
    return cells.sort_values("auc", ascending=False, kind="stable").drop_duplicates(VIEW)


def best_control(results: Results, attack: pd.Series) -> pd.Series | None:
    """The control with the highest AUC beside that attack's row, if any was run."""
    every = pd.concat([results.summary, results.tables.get("controls")], ignore_index=True)
    cells = matching(every, attack).dropna(subset="auc")
    controls = cells[is_control(cells) & cells["blind_of"].isin(["", attack["attack"]])]
    return highest(controls) if len(controls) else None


def does_as_well(control: pd.Series | None, attack: pd.Series) -> bool:
    return control is not None and bool(control["auc"] >= attack["auc"] - 0.005)


def in_percent(cells: pd.DataFrame) -> pd.DataFrame:
    """With the test accuracies and their intervals in percent."""
    return cells.assign(**100 * cells.filter(like="test_acc"))


def class_names(results: Results) -> dict[str, str]:
    """By the class's number, as text."""
    classes = results.tables.get("class_coverage", pd.DataFrame(columns=["class", "class_name"]))
    return dict(zip(classes["class"].astype(str), classes["class_name"], strict=True))


def example_of(results: Results) -> str:
    """What a member is: a node, an edge, a graph, or any example."""
    return str(results.tables["task"]["example"].iloc[0]) if "task" in results.tables else "node"
