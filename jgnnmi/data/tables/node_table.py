"""Which columns of a node table are its ids and labels, and what they hold."""

import dataclasses
import re
import shlex
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from jgnnmi.data.limits import MAX_CLASSES, check_size
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.tables.formats import NODE
from jgnnmi.data.tables.table import (
    MISSING,
    Table,
    counts_up,
    looks_numeric,
    loosely,
    plain,
    rejoined,
    whole_spelled,
)
from jgnnmi.errors import InputError

ID_NAMES = frozenset({"id", "node", "nodeid", "vertex", "vertexid", "nodeidx", "nodeindex"})
ID_LIKE = re.compile(r"(?i:(.*[\s_.-])?(id|uuid|index|idx)|unnamed: \d+)|.*[a-z]I[dD]")

_LABEL_NAMES = frozenset({"label", "labels", "classlabel"})
_RIVAL_NAMES = _LABEL_NAMES | {"class", "y", "target"}
_ANY_LABEL_NAME = _RIVAL_NAMES | {"category", "subject"}
_MAY_MEAN_NONE = MISSING | {"unknown", "unk", "unlabeled", "unlabelled", "missing", "nolabel"}
_MAY_MEAN_NONE |= {"undefined", "unassigned", "unspecified", "notavailable", "nil"}
_MAY_MEAN_NONE |= {"\\n", "--", "."}  # MySQL writes \N, and SAS and Stata a dot
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_ROW_NUMBER = re.compile(r"(?i)(.*[\s_.-])?(index|idx)|unnamed: \d+|")
TOTAL = re.compile(r"(?i)(grand |sub-?)?(totals?|sum(me)?|gesamt|average|mean)\W*")
_FEW_CLASSES = 3
SAMPLED_COLUMNS = 50
SPELLINGS = ("merge", "apart")


def read_node_table(
    given: Any,
    what: str,
    asked: Collection[str],
    notes: LoadingNotes,
    encoding: str | None,
    sheet: str | None,
    has_ids: bool = True,
) -> Table:
    """Reads a table with a row a node, and finds its header. `asked` are columns the user named."""
    own = {plain(name) for name in asked if not name.isdecimal()}
    roles = (ID_NAMES if has_ids else _LABEL_NAMES) | own, _ANY_LABEL_NAME | own

    def is_header(cells: list[str]) -> bool:
        names = set(map(plain, cells))
        if len(names & (roles[0] | roles[1])) > 1:
            return True
        numbers = [cell for cell in cells if looks_numeric(cell)]
        # Feature columns may be named by their numbers.
        counted = len(numbers) > 1 and counts_up(numbers)
        counted |= plain(cells[0]) == "id" and all(map(str.isdecimal, numbers))
        return bool(names & roles[0]) and (counted or not numbers)

    table = Table.read(given, what, is_header, notes, encoding, sheet)
    if table.may_have_header and _starts_with_names(table):
        table = table.with_guessed_header(notes)
    if not len(table.frame):
        raise InputError(f"{table.source} has no row for any node")
    check_size(table.source, nodes=len(table.frame))
    if table.titles and any(numbers := list(map(looks_numeric, table.first_row))):
        table.check_titles(lambda cells: list(map(looks_numeric, cells)) == numbers)
    return table


def with_row_ids(table: Table, first: int) -> Table:
    """Returns the table with a new last column, which numbers the rows from `first`."""
    numbers = pd.Series(np.arange(len(table.frame)) + first, table.frame.index).astype(str)
    frame = pd.concat([table.frame, numbers.rename(len(table.columns))], axis=1)
    return dataclasses.replace(table, frame=frame, names=table.names and [*table.names, "(row)"])


def _starts_with_names(table: Table) -> bool:
    first, rest = table.first_row, table.below_header()
    if not len(rest.frame):
        return False
    if not first[0] or (len(first) > 2 and counts_up(first)):  # as pandas writes them
        return True
    numeric = [column for column in table.columns[:SAMPLED_COLUMNS] if rest.is_numeric(column)]
    if numeric:
        return all(first[column] and not looks_numeric(first[column]) for column in numeric)
    return not any((rest.frame[c] == first[c]).any() for c in table.columns[1:SAMPLED_COLUMNS])


def id_column(table: Table, asked: str | None) -> int:
    if asked is not None:
        return table.column(asked, "id_column")
    if table.names is None or table.names[:1] == [NODE]:
        return 0
    index = [at for at, name in enumerate(table.names) if _ROW_NUMBER.fullmatch(name)]
    alike = [at for at, n in enumerate(table.names) if ID_LIKE.fullmatch(n) and at not in index]
    named = table.named(ID_NAMES)
    found = named or alike or table.named(["name"]) or index[:1]
    if len(found) == 1 and not named and (ids := table.distinct(found[0])[1]).is_unique:
        # Edges that name the values of another column would join the wrong nodes.
        found += [
            column
            for column in table.columns[:SAMPLED_COLUMNS]
            if column not in index + table.named(_ANY_LABEL_NAME)
            if table.is_key(column, ids) and not table.distinct(column)[1].equals(ids)
        ]
    if len(found) != 1:
        raise table.unclear(
            "it is not clear which column holds the node ids; if edges name its rows, give "
            "--row_ids=0 or 1, as they count, and otherwise give id_column"
        )
    return found[0]


def label_column(
    table: Table, ids: int, asked: str | None, settled: Collection[int], numeric: bool = False
) -> int:
    """Finds the column of labels. `settled` columns are those the user has kept or ignored."""
    problem = (
        "it is not clear which column holds the labels, if any, so give unlabelled or label_column"
    )
    named = table.named(_ANY_LABEL_NAME)
    others = [c for c in table.columns if c != ids and (table.names is None or table.names[c])]
    if asked is not None:
        found = [table.column(asked, "label_column")]
    elif table.names is None:
        found = _label_like(table, others)
    else:
        found = table.named(_LABEL_NAMES) or named or others
    if len(found) != 1 or found == [ids]:
        raise table.unclear(problem)
    if asked is None:
        # Gephi's Label is a caption, and y may be a coordinate.
        if not (numeric or _has_few_values(table, found[0])):
            classes = np.sum(table.distinct(found[0])[1] != "")
            raise table.unclear(f"{table.name(found[0])} has {classes:,} values: {problem}")
        for rival in set(table.named(_RIVAL_NAMES)) - {*found, *settled}:
            if numeric or _may_be_labels(table, rival):
                raise table.unclear(
                    f"{table.name(found[0])} and {table.name(rival)} may each be the label; give "
                    "--label_column, and --ignore_columns if the other is no feature"
                )
    return found[0]


def _may_be_labels(table: Table, column: int) -> bool:
    if any(map(is_list_like, table.frame[column])):  # one-hot, perhaps
        return True
    sample = table.sample(column)
    return bool(sample) and _has_few_values(table, column) and not any(map(_FRACTION.match, sample))


def _has_few_values(table: Table, column: int) -> bool:
    codes, texts = table.distinct(column)
    return np.sum(texts != "") <= max(_FEW_CLASSES, np.sum((texts != "")[codes]) / 2)


def any_label_column(
    table: Table, ids: int, asked: str | None, features: Collection[str]
) -> int | None:
    """Finds the column of labels, or None. A saved model's `features` are never taken for it."""
    if asked is not None:
        return table.column(asked, "label_column") if table.named([plain(asked)]) else None
    named = table.named(_LABEL_NAMES) or table.named(_ANY_LABEL_NAME)
    return next((c for c in named if c != ids and plain(table.name(c)) not in features), None)


def _label_like(table: Table, columns: list[int]) -> list[int]:
    """Returns the columns that may be the label in a table without a header: the first or last."""
    if len(columns) < 2:
        return columns

    def values(column: int) -> set[str]:
        return set(table.distinct(column)[1].tolist())

    ends, between = [columns[0], columns[-1]], columns[1:-1][:SAMPLED_COLUMNS]
    if words := [column for column in ends if not table.is_numeric(column)]:
        return words
    whole = [c for c in ends if all(re.fullmatch(r"(-?\d+)?", value) for value in values(c))]
    if between and all(values(column) <= {"0", "1"} for column in between):
        return [column for column in whole if not values(column) <= {"0", "1"}]
    return whole


def read_ids(table: Table, column: int) -> pd.Index:
    codes, texts = table.distinct(column)
    ids = texts[codes]
    if (empty := ids == "").any():
        raise table.fault(empty, f"the id, in {table.name(column)}, is empty")
    if (broken := ids.str.contains("\n")).any():
        raise table.fault(
            broken, f"the id {ids[broken][0][:40]!r} has a line break; close its quote"
        )
    if (repeated := ids.duplicated()).any():
        first = table.frame.index[np.argmax(ids == ids[repeated][0])]
        raise table.fault(repeated, f"the id {ids[repeated][0]!r} is already in row {first}")
    for at in np.flatnonzero(ids == table.name(column)):
        if list(map(str, table.frame.iloc[at])) == table.names:
            raise table.fault(at, "the header is repeated")
    return ids


def check_rows_are_nodes(table: Table, ids: pd.Index, pairs: np.ndarray) -> None:
    """Refuses a row of totals, a comment or a header of numbers that would pass for a node."""
    alone = np.ones(len(ids), bool)
    alone[pairs] = False

    def doubt(place: int, looks: str) -> InputError:
        return table.fault(
            place, f"{ids[place]!r} {looks}; delete it or, if it is a node, give --keep_all_nodes"
        )

    totals = [at for at in np.flatnonzero(alone).tolist() if TOTAL.fullmatch(ids[at])]
    ends_in_word = len(ids) > 2 and alone[-1] and not looks_numeric(ids[-1])
    if table.separator and ends_in_word and ids[:-1].str.isdecimal().all():
        totals.append(-1)
    if totals:
        raise doubt(totals[0], "has no edge, and looks like a row of totals or a footnote")
    if table.separator and 0 < (marked := ids.str.startswith("#")).sum() < len(ids) / 2:
        raise doubt(int(np.argmax(marked)), "may be a comment, though no space follows its #")
    if table.may_have_header and alone[0] and counts_up(table.first_row):
        raise doubt(0, "has no edge, and its row looks like the header that pandas writes")


def _spelling(text: str) -> str:
    """Normalises a text's letter case, spacing and final dot, and writes 1.0 as 1."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return whole_spelled(" ".join(words)).rstrip(".")


def _respelled(
    texts: pd.Index, declared: Sequence[str] | None, spellings: str | None, place: str
) -> pd.Index:
    """Gives variants of one value one spelling: the schema's, or else the shortest.

    Under `apart` they stay distinct, and without `spellings` they are refused.
    """
    known, own = set(declared or ()), texts.tolist()
    if known:
        own = [t if t in known or whole_spelled(t) not in known else whole_spelled(t) for t in own]
    if spellings == "apart":
        return pd.Index(own, dtype=str)
    usual: dict[str, str] = {}
    for text in filter(None, declared or sorted(own, key=lambda text: (len(text), text))):
        usual.setdefault(_spelling(text), text)
    merged = [t if not t or t in known else usual.get(_spelling(t), t) for t in own]
    for text, other in zip(own, merged, strict=True):
        if text != other and spellings is None:
            raise InputError(
                f"{place} has {text[:40]!r}, which differs from {other[:40]!r} only in spelling; "
                "give --spellings=merge, or --spellings=apart"
            )
    return pd.Index(merged, dtype=str)


def values_of(
    table: Table,
    column: int,
    declared: Sequence[str] | None,
    spellings: str | None,
    notes: LoadingNotes,
    empty: Sequence[str] = (),
    as_typed: bool = False,
) -> tuple[np.ndarray, list[str]]:
    """Encodes a column: returns each row's index among the sorted values, or -1, and the values.

    `empty` lists values that count as an empty cell. `as_typed` skips Unicode normalisation.
    """
    codes, texts = table.distinct(column)
    place = f"{table.source}: {table.name(column)}"
    if not as_typed:
        texts = pd.Index(texts, dtype=str).str.normalize("NFC")
    if empty:
        own = [loosely(re.sub(r"\s*,\s*", ",", text)) for text in texts]
        nothing = set(map(loosely, rejoined(empty, lambda value: loosely(value) in own)))
        texts = texts.where([value not in nothing for value in own], "")
    texts = _respelled(texts, declared, spellings, place)
    values = in_natural_order([text for text in declared or set(texts.tolist()) if text])
    places = pd.Index(values, dtype=str).get_indexer(texts)
    if (unknown := (places < 0) & (texts != "")).any():
        example = texts[unknown][0][:40]
        if (places < 0).all():
            raise InputError(f"{place} has none of the schema's values; it has {example!r}")
        notes.warn(
            f"{place} has a value that the schema lacks, such as {example!r}, in "
            f"{unknown[codes].sum():,} rows; it is read as an empty cell"
        )
    return places[codes], values


def read_labels(
    table: Table,
    column: int,
    declared: Sequence[str] | None,
    empty: Sequence[str],
    spellings: str | None,
    notes: LoadingNotes,
) -> tuple[np.ndarray, list[str]]:
    """Each node's class, and the classes' names in their order. An empty cell is no label."""
    codes, texts = table.distinct(column)
    classes, names = values_of(table, column, declared, spellings, notes, empty)
    place = f"{table.source}: {table.name(column)}"
    if len(names) > MAX_CLASSES:
        raise InputError(f"{place} has {len(names):,} classes, over the limit of {MAX_CLASSES:,}")
    if (broken := texts.str.contains("\n")[codes]).any():
        raise table.fault(broken, "the label has a line break; close its quote")
    return classes, names


def read_values(table: Table, column: int, empty: Sequence[str]) -> np.ndarray:
    """Each node's number, or NaN for an empty cell and for the values in `empty`."""
    codes, texts = table.distinct(column)
    unwanted = np.array([loosely(text) in map(loosely, empty) for text in texts], bool)[codes]
    frame = table.frame.copy(deep=False)
    frame[column] = frame[column].mask(unwanted, "" if table.separator else np.nan)
    if not (table := dataclasses.replace(table, frame=frame)).is_numeric(column):
        raise table.unclear(f"{table.name(column)} holds classes; give task=node_classification")
    return table.numbers([column])[:, 0].astype(float)


def check_classes(place: str, names: list[str]) -> None:
    """Refuses values that may stand for no label, and labels that look like measurements."""
    values = list(map(loosely, names))
    if set(values) in ({1.0, -1.0}, {"+", "-"}):
        return
    if sum(bool(_FRACTION.fullmatch(name)) for name in names) >= _FEW_CLASSES:
        raise InputError(
            f"{place} looks continuous; put its values into classes, give --task=node_regression "
            f"(in Python, numeric_labels) or, if each of the {len(names):,} is a class, give "
            "--literal_labels"
        )
    doubtful = [name for name in names if re.sub(r"[\s_()]", "", name.lower()) in _MAY_MEAN_NONE]
    negative = [name for name in names if re.fullmatch(r"-\d+(\.0*)?", name)]
    if len(negative) == 1:  # such as -1 or -100. Several are a scale.
        doubtful += negative
    if doubtful:
        raise InputError(
            f"{place} has {', '.join(map(repr, doubtful))}, which may be a class or mean no label; "
            f"give --no_label={shlex.quote(','.join(doubtful))}, or --literal_labels for a class"
        )


def in_natural_order(texts: list[str]) -> list[str]:
    if all(re.fullmatch(r"-?\d{1,18}([.,]\d+)?", text) for text in texts):
        return sorted(texts, key=lambda text: (float(text.replace(",", ".")), text))
    return sorted(texts, key=lambda text: (text.casefold(), text))


def rows_named(texts: pd.Index, ids: pd.Index) -> np.ndarray:
    """Returns each text's position in `ids`, or -1. 12.0 matches 12, and accents in either form."""

    def spelled(names: pd.Index) -> pd.Index:
        return pd.Index(map(whole_spelled, names), dtype=str).str.normalize("NFC")

    rows = ids.get_indexer(texts)
    if (rows < 0).any() and (known := spelled(ids)).is_unique:
        rows[rows < 0] = known.get_indexer(spelled(texts[rows < 0]))
    return rows


def rows_of_ids(table: Table, column: int, ids: pd.Index, nodes: str) -> np.ndarray:
    """The node that each row names in `column`. `nodes` is where the ids come from."""
    codes, texts = table.distinct(column)
    rows = rows_named(texts, ids).astype(np.int32)[codes]
    if (unknown := rows < 0).any():
        name = texts[codes[np.argmax(unknown)]]
        wanted = loosely(name)
        near = next((other for other in ids.tolist() if loosely(other) == wanted), None)
        hint = (
            f"; it has {near!r}, and ids are compared as text"
            if near
            else f"; its first is {ids[0][:40]!r}"
        )
        raise table.fault(unknown, f"{nodes} has no node {name!r}{hint}")
    return rows
