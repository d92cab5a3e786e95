"""What every command adds to its tables: guarantees, the bounds they give, and settings."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from jgnnmi.data.graph import Graph
from jgnnmi.engine.cells import Cell
from jgnnmi.methods.family import ABLATIONS
from jgnnmi.privacy.advantage import advantage_bounds
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.privacy.statement import joint_columns, module_rows
from jgnnmi.results.tables import CELL, TARGET
from jgnnmi.results.variants import SOURCE, settings_table
from jgnnmi.splits.exchangeability import YES

_VIEW = ["dataset", "setting", "train_fraction", "sampler", "edge_access"]
_MEASURED = ["unit", "heldout_advantage", "heldout_advantage_low", "heldout_advantage_high"]


def guarantee_table(
    cells: Iterable[tuple[Mapping[str, Any], Guarantee | None]],
) -> dict[str, pd.DataFrame]:
    """The `guarantees` table by its name, or nothing if no cell is private."""
    rows = [
        {**names, **row}
        for names, guarantee in cells
        if guarantee
        for row in module_rows(guarantee)
    ]
    return {"guarantees": pd.DataFrame(rows)} if rows else {}


def with_joint(
    tables: Mapping[str, pd.DataFrame], guarantees: Sequence[Guarantee]
) -> dict[str, pd.DataFrame]:
    """Adds to each row what the models of its unit cost together. `guarantees` has one a model."""

    def joined(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(**pd.DataFrame(joint_columns(guarantees, u) for u in table["unit"]))

    return {k: joined(t) if k in ("summary", "guarantees") else t for k, t in tables.items()}


def with_guarantees(
    tables: dict[str, pd.DataFrame], graph: Graph, cells: Sequence[Cell], releases: int = 1
) -> dict[str, pd.DataFrame]:
    """Adds the private cells' `guarantees`, and their joint cost after so many releases each."""
    modules = guarantee_table(({"dataset": graph.name, **c.names}, c.guarantee) for c in cells)
    spent = [dataclasses.replace(c.guarantee, releases=releases) for c in cells if c.guarantee]
    return with_joint(tables | modules, spent)


def with_setting_columns(
    tables: Mapping[str, pd.DataFrame], cells: Sequence[Cell], ablations: bool = True
) -> dict[str, pd.DataFrame]:
    """Turns `variant` into a column for each setting that varies, and adds the table `settings`."""
    by_key = {(cell.model, cell.names["variant"]): cell for cell in cells}
    taken = {SOURCE, *(column for table in tables.values() for column in table)}
    renamed = {k: f"model_{k}" for cell in cells for k in cell.method.settings() if k in taken}
    always = ABLATIONS if ablations else {}
    settings = settings_table([(c.model, c.settings) for c in by_key.values()], always)
    axes = list(dict.fromkeys([*always, *(name for cell in cells for name in cell.varied)]))
    columns = settings[axes].set_axis(pd.MultiIndex.from_tuples(by_key)).rename(columns=renamed)

    def finished(table: pd.DataFrame) -> pd.DataFrame:
        if "variant" not in table or not axes:
            return table.drop(columns="variant", errors="ignore")
        own = columns.loc[pd.MultiIndex.from_frame(table[["model", "variant"]])]
        place = list(table).index("variant")
        parts = table.iloc[:, :place], own.set_axis(table.index), table.iloc[:, place + 1 :]
        return pd.concat(parts, axis=1)

    return {k: finished(t) for k, t in tables.items()} | {
        "settings": settings.rename(columns=renamed)
    }


def with_bounds(
    tables: Mapping[str, pd.DataFrame], guarantees: Mapping[tuple[Any, ...], Guarantee | None]
) -> dict[str, pd.DataFrame]:
    """Adds to `summary`, and adds `bounds` if a target has noise. `guarantees` are by `TARGET`.

    The advantage compared is the held-out one: the paper's maximum exceeds a small bound by chance.
    """
    cells = tables["summary"].merge(tables["exchangeability"], "left", on=_VIEW)
    rows, tightest = [], []
    for cell in cells.to_dict("records"):
        guarantee, bounds = guarantees.get(tuple(cell[name] for name in TARGET)), []
        if guarantee and guarantee.epsilon < math.inf:
            against = None if cell["exchangeable"] == YES else cell["reason"]
            bounds = advantage_bounds(guarantee, against)
        own = {name: cell[name] for name in [*CELL, "blind_of", "control", *_MEASURED]}
        low = cell["heldout_advantage_low"]
        rows += [own | bound._asdict() | {"exceeded": low > bound.value} for bound in bounds]
        tightest.append(min((bound.value for bound in bounds if bound.applies), default=math.nan))
    summary = tables["summary"].assign(exchangeable=cells["exchangeable"], advantage_bound=tightest)
    return {**tables, "summary": summary, **({"bounds": pd.DataFrame(rows)} if rows else {})}
