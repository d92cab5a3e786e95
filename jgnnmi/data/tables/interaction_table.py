"""A user's table with a row for each interaction between a user and an item."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.graph import is_path, with_flags
from jgnnmi.data.interactions import Interactions, interactions_of
from jgnnmi.data.limits import check_size
from jgnnmi.data.notes import LoadingNotes, with_notes
from jgnnmi.data.tables.dates import DATE_ORDERS, days_of
from jgnnmi.data.tables.node_table import in_natural_order
from jgnnmi.data.tables.table import MISSING, Table, looks_numeric, plain, whole_spelled
from jgnnmi.data.text import encoding_option
from jgnnmi.errors import InputError
from jgnnmi.options import Options, one_of, option, text

_USERS, _ITEMS = (
    {word + end for word in words.split() for end in ("", "id")}
    for words in (
        "user customer member person reviewer visitor",
        "item movie film product book song track artist article business",
    )
)


class InteractionConfig(Options):
    """How to read a table of interactions. Without a header, a column is given by its number."""

    user_column: str | None = option(None, text, "its users (default: user, or the like)")
    item_column: str | None = option(None, text, "its items (default: item, or the like)")
    time_column: str | None = option(
        None, text, "its dates or timestamps; a study then trains on the earliest rows"
    )
    date_order: str | None = option(
        None, one_of("date order", DATE_ORDERS), "for dates such as 01/02/2024: dmy, mdy or ymd"
    )
    encoding: str | None = encoding_option()


def load_interactions(table: Any, config: InteractionConfig | None = None) -> Interactions:
    """Reads a frame or a file. Users and items each have ids of their own, which may overlap.

    Every row is an edge, whatever its rating. Users, and then items, are sorted by id.

    Examples:
        >>> load_interactions({"user": [1, 1, 2], "film": [1, 5, 5]}).ids.tolist()
        ['user 1', 'user 2', 'item 1', 'item 5']
    """
    name = Path(table).name.partition(".")[0] if is_path(table) else ""
    return read_interactions(table, config or InteractionConfig(), name or "graph")


def read_interactions(table: Any, config: InteractionConfig, name: str) -> Interactions:
    notes, asked = LoadingNotes(), (config.user_column, config.item_column)
    names = [
        usual if own is None or own.isdecimal() else {plain(own)}
        for own, usual in zip(asked, (_USERS, _ITEMS), strict=True)
    ]

    def is_header(cells: list[str]) -> bool:
        return all(own.intersection(map(plain, cells)) for own in names)

    rows = Table.read(table, "interactions", is_header, notes, config.encoding)
    if not len(rows.frame):
        raise InputError(f"{rows.source} has no interaction")
    check_size(rows.source, edges=len(rows.frame))
    rows.check_titles(lambda cells: all(map(looks_numeric, cells)))
    ends = [
        rows.column(own, f"{role}_column") if own else _only(rows, usual, role)
        for role, own, usual in zip(("user", "item"), asked, names, strict=True)
    ]
    if ends[0] == ends[1]:
        raise rows.unclear("user_column and item_column must differ")
    if rows.may_have_header and any(
        rows.is_numeric(at) and not looks_numeric(rows.first_row[at]) for at in ends
    ):
        rows = rows.with_guessed_header(notes)
    (users, user_ids), (items, item_ids) = (_ids(rows, column) for column in ends)
    times = _times(rows, config) if config.time_column else None
    graph = interactions_of(np.c_[users, items], user_ids, item_ids, times, name)
    notes.tell(f"{rows.source}: users from {rows.name(ends[0])}, items from {rows.name(ends[1])}")
    if repeats := len(users) - len(graph.edges):
        notes.tell(f"{repeats:,} rows repeat an interaction, which counts once")
    if is_path(table):
        with_flags(graph, interactions=Path(table).expanduser().resolve(), **config.given())
    return notes.added_to(with_notes(graph))


def _only(table: Table, names: set[str], role: str) -> int:
    if table.names is None and len(table.columns) == 2:
        return int(role == "item")
    if len(found := table.named(names)) != 1:
        raise table.unclear(f"it is not clear which column holds the {role}s; give {role}_column")
    return found[0]


def _ids(table: Table, column: int) -> tuple[np.ndarray, list[str]]:
    """Each row's place among the sorted ids, and those ids."""
    codes, texts = table.distinct(column)
    texts = pd.Index(map(whole_spelled, texts), dtype=str).str.normalize("NFC")
    if (empty := (texts == "")[codes]).any():
        raise table.fault(empty, f"{table.name(column)} is empty")
    if (repeated := (texts == table.name(column))[codes]).any():
        raise table.fault(repeated, "the header is repeated")
    if (broken := texts.str.contains("\n")[codes]).any():
        raise table.fault(broken, "the id has a line break; close its quote")
    if table.is_numeric(column) and (words := ~texts.map(looks_numeric).to_numpy(bool)).sum() == 1:
        problem = (
            f"{texts[words][0][:40]!r} is the one id in {table.name(column)} that is no number"
        )
        raise table.fault(words[codes], f"{problem}; correct or delete that row")
    ids = in_natural_order(texts.unique().tolist())
    return pd.Index(ids, dtype=str).get_indexer(texts)[codes], ids


def _times(table: Table, config: InteractionConfig) -> np.ndarray:
    """In any unit, since only their order counts. float32 would merge nearby timestamps."""
    column = table.column(config.time_column or "", "time_column")
    codes, texts = table.distinct(column)
    if (empty := texts.str.lower().isin(MISSING)[codes]).any():
        raise table.fault(empty, f"{table.name(column)} is empty")
    times = table.exact_numbers(column)
    if np.isnan(times).any() and (dates := days_of(table, column, config.date_order, None, float)):
        return dates.days
    if (wrong := ~np.isfinite(times)).any():
        raise table.fault(wrong, f"{table.name(column)} is neither a number nor a date")
    return times
