"""Cells and numbers in words."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from jgnnmi.errors import InputError
from jgnnmi.results.tables import TARGET, Results, is_control
from jgnnmi.results.variants import labelled

SPLIT = ["dataset", "setting", "train_fraction", "sampler"]
VIEW = [*TARGET, "edge_access"]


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


def real_attacks(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[~is_control(cells)]


def split_name(row: Any) -> str:
    setting = ", transductive" * (row.get("setting") == "transductive")
    sample = f"{shortened(row['sampler'])} {100 * row['train_fraction']:.3g}%"
    return f"{shortened(row['dataset'], 22)}, {sample}{setting}"


def target_name(row: Any) -> str:
    """In full, for a sentence."""
    budget = f" at ε = {row['epsilon']:g}" if row["epsilon"] < math.inf else ""
    model = "the audited model" if row["model"] == "audited" else row["model"]
    model += f" with {row['variant']}" * bool(row["variant"])
    if "edge_access" not in row:
        return model + budget
    return (
        f"{model}{budget} ({row['dataset']}, {row['setting']}, {row['sampler']} "
        f"{100 * row['train_fraction']:.3g}%, queried on {row['edge_access']})"
    )


def model_name(row: Any) -> str:
    budget = f" ε={row['epsilon']:g}" if row["epsilon"] < math.inf else ""
    return shortened(row["model"]) + budget


def with_variant(name: str, row: Any, separator: str = "\n") -> str:
    """Followed by each setting that tells the cell from its model's others."""
    parts = filter(None, row["variant"].split(", "))
    return separator.join([name, *(shortened(part, 60) for part in parts)])


def shortened(name: object, length: int = 14) -> str:
    """Keeps the end, where a series of names differs."""
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return text if len(text) <= length else f"{text[: length - 5]}…{text[-4:]}"


def with_interval(row: Any, figure: str, percent: bool = False) -> str:
    mean, low, high = (
        format(row[figure + end], ".1%" if percent else "z.2f") for end in ("", "_low", "_high")
    )
    return mean if math.isnan(row[f"{figure}_low"]) else f"{mean} (95% interval {low} to {high})"


def rounded_down(lower_bound: float) -> float:
    """To the three digits that are shown, so that it is still a lower bound."""
    scale = 10 ** max(0, 3 - len(str(int(lower_bound))))
    return math.floor(scale * lower_bound) / scale


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
