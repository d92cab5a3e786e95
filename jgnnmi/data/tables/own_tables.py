"""A graph from a user's own tables."""

import dataclasses
import functools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.graph import UNLABELLED, Graph, canonical_edges, is_path, with_flags, with_rereader
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.parts import Parts, parts_named
from jgnnmi.data.schema import CLASSES, COLUMNS, EVERY_NUMBER, Schema, as_schema, schema_text
from jgnnmi.data.tables import feature_files, node_table
from jgnnmi.data.tables.dates import DATE_ORDERS, days_of
from jgnnmi.data.tables.edge_table import read_edges
from jgnnmi.data.tables.feature_columns import (
    MARK,
    Block,
    Declared,
    column_features,
    column_of,
    degree_block,
    joined,
    plainly_numeric,
)
from jgnnmi.data.tables.formats import NODE, kind_of
from jgnnmi.data.tables.table import Table, counts_up, plain
from jgnnmi.data.text import encoding_option
from jgnnmi.errors import InputError
from jgnnmi.options import Options, one_of, option, several, switch


def _column(_: str, value: Any) -> str:
    return str(value).strip()


@dataclasses.dataclass(frozen=True, kw_only=True)
class TableConfig(Options):
    """How to read the tables. A column is given by its name or, without a header, its number."""

    id_column: str | None = option(None, _column, "the node table's ids (default: id, or the like)")
    label_column: str | None = option(None, _column, "its labels (default: label, or the like)")
    ignore_columns: tuple[str, ...] | None = option(None, several(_column), "not features")
    categorical_columns: tuple[str, ...] | None = option(
        None, several(_column), "one-hot encoded, though they look like numbers or free text"
    )
    feature_order: str | None = option(
        None,
        one_of("feature order", feature_files.FEATURE_ORDERS),
        "whether rows of features without ids follow the node table, or the ids: table or id",
    )
    degree_features: bool = option(False, switch, "add features made of degrees; they expose edges")
    schema: Any = option(
        None, schema_text, "a JSON file of the public classes, categories and ranges, for a release"
    )
    encoding: str | None = encoding_option()
    no_label: tuple[str, ...] | None = option(
        None, several(_column), "values that mean no label, such as unknown"
    )
    unlabelled: bool = option(False, switch, "the node table may have no column of labels")
    date_order: str | None = option(
        None,
        one_of("date order", DATE_ORDERS),
        "for dates such as 01/02/2024: dmy or mdy; ymd for 20240201",
    )
    split_column: str | None = option(None, _column, "says train, validation or test for each node")
    directed: bool = option(
        False, switch, "your own functions get each edge one way, as it is given"
    )


@dataclasses.dataclass(frozen=True)
class Wanted:
    """How a saved model's tables were read, so that new ones are read alike.

    Attributes:
        features: Its features' names.
        first_format: Its release read no dates, and kept apart two spellings of an accent.
    """

    features: Sequence[str] = ()
    first_format: bool = False

    @property
    def columns(self) -> set[str]:
        return {plain(column_of(name).partition("[")[0]) for name in self.features}

    @property
    def categorical(self) -> set[str]:
        named = (name for name in self.features if column_of(name) != name)
        return {column_of(name) for name in named if not name.endswith(MARK)}


def load_tables(
    edges: Any, nodes: Any, features: Any = None, config: TableConfig | None = None
) -> Graph:
    """Builds a graph from tables: frames, or paths of text, Parquet, .xlsx or GraphML files.

    The graph's rows are those of `nodes`, in their order. Its `notes` say what was changed.

    Args:
        edges: A row an edge, with the ids of its two ends.
        nodes: A row a node: an id, a label (empty for none), and any features.
        features: More features: a table; a dense or sparse matrix, or its .npy or .npz file; or a
            mapping, or its JSON file, from ids to the indices of the features that are 1.
        config: What the tables leave unclear.

    Raises:
        InputError: With the file, the row and the value at fault.
    """
    return read_tables(edges, nodes, features, config or TableConfig(), Wanted())


def read_tables(
    edges: Any, nodes: Any, features: Any, config: TableConfig, wanted: Wanted
) -> Graph:
    notes = LoadingNotes()
    schema: Any = as_schema(config.schema or {})
    asked = [name for name in (config.id_column, config.label_column) if name is not None]
    table = node_table.read_node_table(nodes, "nodes", asked, notes, config.encoding)
    table.note_numbered_row(notes)
    id_at = node_table.id_column(table, config.id_column)
    label_at = _label_column(table, id_at, config, wanted, notes)
    origin = f"labels from {table.listed(label_at)}" if label_at else "and no labels"
    notes.tell(f"{table.source}: ids from {table.name(id_at)}, {origin}")
    ids = node_table.read_ids(table, id_at, notes)
    labels, classes = np.full(len(ids), UNLABELLED), list(schema.classes or ())
    for column in label_at:
        empty = config.no_label or ()
        labels, classes = node_table.read_labels(table, column, schema.classes, empty, notes)
    pairs, weights = read_edges(edges, ids, table.source, notes, config)
    node_table.check_totals(table, ids, pairs, notes)

    parts_at = [table.column(config.split_column, "split_column")] if config.split_column else []
    reader = _Features(config, schema, ids, notes, wanted)
    blocks = reader.of_columns(table, [id_at, *label_at, *parts_at])
    if features is not None:
        blocks += reader.of_file(features, table.name(id_at), list(map(table.name, label_at)))
    reader.check_all_found(table)
    if config.degree_features:
        warnings.warn(
            "degree features expose the edges: an attacker reads degrees off the features, and no "
            "privacy guarantee holds for a model of them",
            stacklevel=2,
        )
        ends = canonical_edges(pairs, len(ids)).ravel()
        blocks.append(degree_block(np.bincount(ends, minlength=len(ids))))
    values, names, inferred = joined(blocks, table.source)
    graph = Graph(
        features=values,
        labels=labels,
        edges=pairs,
        directed=config.directed,
        edge_weights=weights,
        parts=_parts(table, *parts_at) if parts_at else None,
        ids=ids.to_numpy(),
        class_names=classes,
        feature_names=names,
        name=Path(nodes).name.partition(".")[0] or "graph" if is_path(nodes) else "graph",
        schema=schema if config.schema else None,
        inferred=(*[CLASSES] * (not schema.classes), *inferred, *reader.inferred),
    )
    files = {"edges": edges, "nodes": nodes} | ({} if features is None else {"features": features})
    if all(map(is_path, files.values())):
        paths = {name: Path(file).expanduser().resolve() for name, file in files.items()}
        with_flags(graph, **paths, **config.given())
    rereader = functools.partial(read_tables, _kept(edges), _kept(nodes), _kept(features), config)
    return with_rereader(notes.added_to(graph), rereader)


def _kept(table: Any) -> Any:
    """The user may go on to change a frame."""
    return table.copy(deep=False) if isinstance(table, pd.DataFrame) else table


def _label_column(
    table: Table, ids: int, config: TableConfig, wanted: Wanted, notes: LoadingNotes
) -> list[int]:
    if not config.unlabelled:
        return [node_table.label_column(table, ids, config.label_column, notes)]
    found = node_table.any_label_column(table, ids, config.label_column, wanted.columns)
    return [] if found is None else [found]


def _parts(table: Table, column: int) -> Parts:
    codes, texts = table.distinct(column)
    try:
        return parts_named(texts.tolist(), codes)
    except InputError as error:
        raise InputError(f"{table.source}: {table.name(column)} {error}") from error


class _Features:
    def __init__(
        self,
        config: TableConfig,
        schema: Schema,
        ids: pd.Index,
        notes: LoadingNotes,
        wanted: Wanted,
    ) -> None:
        self._config, self._schema, self._ids, self._notes = config, schema, ids, notes
        self._categories = dict.fromkeys(config.categorical_columns or ())
        self._categories |= schema.categories or {}
        self._unseen = {*(config.ignore_columns or ()), *self._categories, *(schema.missing or ())}
        self._categories = dict.fromkeys(wanted.categorical) | self._categories
        self._first_format = wanted.first_format
        self.inferred: list[str] = []

    def of_columns(self, table: Table, others: list[int]) -> list[Block]:
        left_out = {*others, *self._columns(table, self._config.ignore_columns)}
        named = self._columns(table, self._categories)
        categorical = {column: self._categories[name] for column, name in named.items()}
        ranged = self._columns(table, set(self._schema.ranges or ()) - {EVERY_NUMBER})
        if table.separator is None and table.names and not table.names[0]:
            left_out.add(0)  # a frame's own index
        columns = [column for column in table.columns if column not in left_out]
        # Attributes have no header, so one node may be all that a column rests on.
        if EVERY_NUMBER in (self._schema.ranges or ()) and NODE not in (table.names or ()):
            ranged |= {c: "" for c in columns if c not in named and plainly_numeric(table, c)}

        def days(column: int) -> np.ndarray | None:
            order = self._config.date_order
            return None if self._first_format else days_of(table, column, order, self._notes)

        missing = self._columns(table, self._schema.missing)
        ordered = self._config.date_order is not None
        declared = Declared(categorical, ranged, missing, days, ordered, self._first_format)
        blocks, kinds = column_features(table, columns, declared, self._notes)
        self.inferred += kinds + [COLUMNS] * (table.names is None or table.guessed)
        return blocks

    def of_file(self, given: Any, id_name: str, label_names: list[str]) -> list[Block]:
        ids, notes, order = self._ids, self._notes, self._config.feature_order
        source, kind = "the features", ""
        if is_path(given):
            given = Path(given).expanduser()
            source, kind = str(given), kind_of(given)
        if kind == ".json" or isinstance(given, Mapping):
            width = self._schema.indexed_features
            return [feature_files.index_features(given, source, ids, width, notes)]
        if kind in (".npy", ".npz", ".mtx") or not isinstance(given, Path | pd.DataFrame):
            return [feature_files.matrix_features(given, source, ids, order)]
        table = node_table.read_node_table(
            given, "features", [id_name], notes, self._config.encoding
        )
        if table.may_have_header and counts_up(table.first_row) and len(table.frame) > len(ids):
            table = table.with_guessed_header(notes)
        rows, id_column = feature_files.matched_rows(table, ids, id_name, order, notes)
        if labels := table.named(list(map(plain, label_names))):
            notes.warn(f"{source}: left out {table.listed(labels)}, which is the label")
        blocks = self.of_columns(table, id_column + labels)
        if not blocks:
            raise table.unclear("it has no column to use as a feature")
        return [block._replace(values=block.values[rows]) for block in blocks]

    def check_all_found(self, table: Table) -> None:
        if self._unseen:
            raise table.unclear(f"no column is named {min(self._unseen)!r}")

    def _columns(self, table: Table, names: Iterable[str] | None) -> dict[int, str]:
        found = {}
        for name in names or ():
            try:
                found[table.column(name, "a column")] = name
            except InputError:
                continue  # it may be in the other table
            self._unseen.discard(name)
        return found
