"""Methods' settings as columns, and as the words that tell two cells of one model apart."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from jgnnmi.methods.family import ABLATIONS
from jgnnmi.results.tables import CELL, Results

SOURCE = "source"  # of a merged result's row
DEFENCE, ACCESS = "defence", "model_access"

_NO_SETTINGS = ("model", SOURCE, "variant")


def as_column(value: Any) -> Any:
    return ("on" if value else "off") if isinstance(value, bool) else value


def settings_table(
    models: Sequence[tuple[str, Mapping[str, Any]]], always: Mapping[str, Any]
) -> pd.DataFrame:
    """A row for each model and choice of settings. `always` has further columns' empty values."""
    names = dict.fromkeys([*always, *(name for _, settings in models for name in settings)])
    columns = {
        name: typed([as_column(own.get(name, always.get(name))) for _, own in models])
        for name in names
    }
    return pd.DataFrame({"model": [model for model, _ in models], **columns})


def typed(values: Sequence[Any]) -> pd.Series:
    """Whole numbers stay whole beside empty cells, and empty text is no missing value."""
    given = [value for value in values if not pd.isna(value)]
    if any(isinstance(value, str) for value in given):
        return pd.Series(["" if pd.isna(value) else str(value) for value in values])
    whole = all(map(pd.api.types.is_integer, given))
    return pd.Series([None if pd.isna(v) else v for v in values], dtype="Int64" if whole else float)


def setting_columns(results: Results) -> list[str]:
    """Those of the summary's columns that are settings. Format 1 has no table of them."""
    named = results.tables.get("settings", ABLATIONS)
    return [name for name in results.summary if name in named and name not in _NO_SETTINGS]


def labelled(results: Results) -> Results:
    """Adds `variant` to every table: the settings that tell one model's cells apart."""
    if "summary" not in results.tables or "variant" in results.summary:
        tables = {k: t.assign(variant=t.get("variant", "")) for k, t in results.tables.items()}
        return Results(tables, results.notes)
    summary, axes = results.summary, setting_columns(results)
    cell = [name for name in (*CELL, "blind_of", *axes) if name in summary]
    by_source = SOURCE in summary and summary.duplicated(cell).any()
    varies = summary.groupby("model")[axes].nunique() > 1 if axes else pd.DataFrame()

    def label(row: Mapping[str, Any]) -> str:
        named = [f"{name} {_text(row[name])}" for name in axes if varies.loc[row["model"], name]]
        return ", ".join([row[SOURCE], *named] if by_source else named)

    def with_variant(table: pd.DataFrame) -> pd.DataFrame:
        if not {"model", *axes} <= set(table):
            return table.assign(variant=table.get(SOURCE, ""))
        keys = table.filter(["model", SOURCE, *axes])
        distinct = keys.drop_duplicates()
        labels = distinct.assign(variant=list(map(label, distinct.to_dict("records"))))
        return table.assign(variant=keys.merge(labels, "left", on=list(keys))["variant"].to_numpy())

    return Results({k: with_variant(table) for k, table in results.tables.items()}, results.notes)


def _text(value: Any) -> str:
    return "-" if pd.isna(value) else str(value).removesuffix(".0")
