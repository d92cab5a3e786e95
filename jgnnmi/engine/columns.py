"""What every command adds to its tables: guarantees, their joint cost, and the settings."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from jgnnmi.engine.grid import Cell
from jgnnmi.methods.family import ABLATIONS
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.privacy.statement import joint_columns, module_rows
from jgnnmi.results.variants import DEFENCE, SOURCE, settings_table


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


def with_defence_column(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """For a model whose settings are not known, and whose `variant` names its defence, if any."""
    if not tables["summary"]["variant"].any():
        return {k: table.drop(columns="variant", errors="ignore") for k, table in tables.items()}
    named = {k: table.rename(columns={"variant": DEFENCE}) for k, table in tables.items()}
    settings = named["summary"][["model", DEFENCE]].drop_duplicates(ignore_index=True)
    return named | {"settings": settings}
