"""Several results as one."""

import math
from collections.abc import Mapping

import pandas as pd

from jgnnmi.errors import InputError
from jgnnmi.results.tables import Results
from jgnnmi.results.variants import SOURCE, setting_columns, typed

# A column of the summary that only that kind has, looked for in this order.
_KINDS = {
    "published_test_acc": "reproduce",
    "cached": "predict",
    "verdict": "verify",
    "chance_precision": "links",
    "saved_model": "train",
    "advantage": "study",
}
_MERGED = ("study", "train", "links", "verify")
_NO_JOINT = "epsilon_joint is left empty: models of the same data add up across merged results too"


def kind_of(parts: Mapping[str, Results]) -> str:
    kinds = {next((v for k, v in _KINDS.items() if k in p.summary), "") for p in parts.values()}
    if len(kinds) != 1 or not kinds <= set(_MERGED):
        raise InputError(
            "only results of one kind merge: those of study and audit, train, links, or verify"
        )
    return kinds.pop()


def merged(parts: Mapping[str, Results]) -> Results:
    kind_of(parts)
    if again := [name for name, part in parts.items() if SOURCE in part.summary]:
        raise InputError(f"{again[0]} is merged already; give its sources instead")
    settings = _stacked({name: _settings(part) for name, part in parts.items()})
    differ = (settings.drop(columns=SOURCE).groupby("model").nunique() > 1).any()
    given = (name for part in parts.values() for name in setting_columns(part))
    axes = list(dict.fromkeys([*given, *differ.index[differ]]))
    tables = {"settings": settings}
    for name in dict.fromkeys(name for part in parts.values() for name in part.tables):
        own = {k: _with_axes(p, name, axes) for k, p in parts.items() if name in p.tables}
        tables.setdefault(name, _stacked(own))
    for table in tables.values():
        table[table.columns.intersection(["epsilon_joint", "delta_joint"])] = math.nan
    notes = [f"{name}: {note}" for name, part in parts.items() for note in part.notes]
    return Results(tables, (*notes, _NO_JOINT) if "guarantees" in tables else tuple(notes))


def _settings(part: Results) -> pd.DataFrame:
    in_summary = part.summary[["model", *setting_columns(part)]].drop_duplicates()
    return part.tables.get("settings", in_summary)


def _with_axes(part: Results, name: str, axes: list[str]) -> pd.DataFrame:
    """The table with a column for each setting in `axes`, from its model's one value if new."""
    table = part.tables[name]
    if "model" not in table:
        return table
    by_model = _settings(part).drop_duplicates("model").set_index("model")
    new = [axis for axis in axes if axis not in table]
    values = by_model.reindex(index=table["model"], columns=new).set_axis(table.index)
    place = 1 + list(table).index("epsilon" if "epsilon" in table else "model")
    return pd.concat([table.iloc[:, :place], values, table.iloc[:, place:]], axis=1)


def _stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A column that only some have is empty in the others, and keeps its type."""
    whole = pd.concat(tables, names=[SOURCE]).reset_index(SOURCE).reset_index(drop=True)
    for column in whole.columns[1:]:
        kinds = {str(t[column].dtype) if column in t else None for t in tables.values()}
        if len(kinds) > 1:
            values = [v for t in tables.values() for v in t.get(column, [None] * len(t))]
            is_switch = kinds - {None} == {"bool"}
            whole[column] = pd.Series(values, dtype="boolean") if is_switch else typed(values)
    return whole
