"""A graph from a user's own tables."""

import dataclasses
import functools
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data.graph import UNLABELLED, Graph, canonical_edges, is_path, with_flags, with_rereader
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.schema import CLASSES, COLUMNS, EVERY_NUMBER, as_schema
from jgnnmi.data.tables import feature_files, node_table
from jgnnmi.data.tables.column_kinds import plainly_numeric
from jgnnmi.data.tables.config import TableConfig
from jgnnmi.data.tables.dates import days_of
from jgnnmi.data.tables.edge_table import read_edges
from jgnnmi.data.tables.feature_columns import (
    MARK,
    Block,
    Declared,
    column_features,
    column_of,
    degree_block,
    joined,
)
from jgnnmi.data.tables.formats import NODE, kind_of
from jgnnmi.data.tables.read_options import Reading, Rereader
from jgnnmi.data.tables.split_columns import read_parts
from jgnnmi.data.tables.table import Table, counts_up, plain, rejoined
from jgnnmi.data.valued import with_values
from jgnnmi.errors import InputError


def _sheet_of(config: TableConfig, what: str) -> str | None:
    return dict(sheet.split(":", 1) for sheet in config.sheets or ()).get(what)


@dataclasses.dataclass(frozen=True)
class Wanted:
    """How a saved model's tables were read, so that new ones are read alike.

    Attributes:
        features: The names of the model's features.
        first_format: Whether it was saved in format 1, whose reader parsed no dates and kept two
            Unicode forms of an accent apart.
        reading: The options that it was read with, which are the defaults for new tables.
    """

    features: Sequence[str] = ()
    first_format: bool = False
    reading: Reading = dataclasses.field(default_factory=Reading)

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
    """Builds a graph from tables: frames, or paths of text, Parquet, .xlsx and other files.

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
    """As `load_tables`, but reads the tables as a saved model's were, which `wanted` describes."""
    notes = LoadingNotes()
    given, filled_in = config, wanted.reading.filled_in(config)
    table = _node_table(nodes, filled_in, notes)
    config = wanted.reading.fitted_to(table, given)
    if remembered := [name for name, value in vars(config).items() if value != vars(given)[name]]:
        notes.tell(f"read as the model's own tables were, with its {', '.join(remembered)}")
    schema: Any = as_schema(config.schema or {})
    table, id_at = _with_ids(table, config)
    ids = node_table.read_ids(table, id_at)
    reader = _Features(config, ids, notes, wanted)
    settled = reader.settled(table)
    label_at = _label_column(table, id_at, config, wanted, settled)
    origin = f"labels from {table.listed(label_at)}" if label_at else "and no labels"
    notes.tell(f"{table.source}: ids from {table.name(id_at)}, {origin}")
    labels, classes = np.full(len(ids), UNLABELLED), list(schema.classes or ())
    make: Any = Graph
    if config.numeric_labels and label_at:
        numbers = node_table.read_values(table, label_at[0], config.no_label or ())
        make = functools.partial(with_values, numbers)
    for column in () if config.numeric_labels else label_at:
        labels, classes = node_table.read_labels(
            table, column, schema.classes, config.no_label or (), config.spellings, notes
        )
        if not (schema.classes or config.literal_labels):
            node_table.check_classes(f"{table.source}: {table.name(column)}", classes)
    pairs, weights = read_edges(edges, ids, table.source, notes, config, _sheet_of(config, "edges"))
    if not config.keep_all_nodes:
        node_table.check_rows_are_nodes(table, ids, pairs)

    parts, parts_at = read_parts(table, config.split_column, {id_at, *label_at, *settled})
    if parts_at:
        notes.tell(f"{table.source}: the split is from {table.listed(parts_at)}, and is no feature")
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
    inferred += tuple(reader.inferred)
    graph = make(
        features=values,
        labels=labels,
        edges=pairs,
        directed=config.directed,
        edge_weights=weights,
        parts=parts,
        ids=ids.to_numpy(),
        class_names=classes,
        feature_names=names,
        name=Path(nodes).name.partition(".")[0] or "graph" if is_path(nodes) else "graph",
        schema=schema if config.schema else None,
        inferred=inferred if schema.classes else (CLASSES, *inferred),
    )
    files = {"edges": edges, "nodes": nodes} | ({} if features is None else {"features": features})
    if all(map(is_path, files.values())):
        paths = {name: Path(file).expanduser().resolve() for name, file in files.items()}
        with_flags(graph, **paths, **config.given())
    reread = functools.partial(read_tables, _kept(edges), _kept(nodes), _kept(features), given)
    rereader = Rereader(reread, Reading.of(filled_in, reader.date_orders))
    return with_rereader(notes.added_to(graph), rereader)


def _kept(table: Any) -> Any:
    """Copies a frame for reading again later, since the user may change theirs in the meantime."""
    return table.copy(deep=False) if isinstance(table, pd.DataFrame) else table


def _node_table(nodes: Any, config: TableConfig, notes: LoadingNotes) -> Table:
    asked = [name for name in (config.id_column, config.label_column) if name is not None]
    sheet, has_ids = _sheet_of(config, "nodes"), config.row_ids is None
    if config.id_column is not None and not has_ids:
        raise InputError("give id_column or row_ids, not both")
    return node_table.read_node_table(nodes, "nodes", asked, notes, config.encoding, sheet, has_ids)


def _with_ids(table: Table, config: TableConfig) -> tuple[Table, int]:
    """The table, and its column of ids."""
    if config.row_ids is None:
        return table, node_table.id_column(table, config.id_column)
    return node_table.with_row_ids(table, config.row_ids), len(table.columns)


def _label_column(
    table: Table, ids: int, config: TableConfig, wanted: Wanted, settled: set[int]
) -> list[int]:
    if not config.unlabelled:
        asked, numeric = config.label_column, config.numeric_labels
        return [node_table.label_column(table, ids, asked, settled, numeric)]
    found = node_table.any_label_column(table, ids, config.label_column, wanted.columns)
    return [] if found is None else [found]


class _Features:
    """Makes the features of the node table and of a file of features, under one config."""

    def __init__(
        self, config: TableConfig, ids: pd.Index, notes: LoadingNotes, wanted: Wanted
    ) -> None:
        self._config, self._ids, self._notes, self._wanted = config, ids, notes, wanted
        self._schema = schema = as_schema(config.schema or {})
        # The columns that the user has named, and that no table has had so far.
        lists = config.ignore_columns, config.categorical_columns, config.numeric_columns
        self._unseen = {name for names in lists for name in names or ()}
        self._unseen |= {*(schema.categories or ()), *(schema.missing or ())}
        self._unseen -= set(wanted.reading.ignored)
        self.inferred: list[str] = []
        self.date_orders = dict(wanted.reading.date_orders)

    def settled(self, table: Table) -> set[int]:
        """The columns whose use the user, the schema or a saved model has decided."""
        ignored = self._columns(table, self._config.ignore_columns)
        return {*ignored, *self._categorical(table), *self._numeric(table)}

    def _categorical(self, table: Table) -> dict[int, Sequence[str] | None]:
        declared = self._schema.categories or {}
        found = self._columns(table, sorted(self._wanted.categorical))
        found |= self._columns(table, self._config.categorical_columns)
        found |= self._columns(table, list(declared))
        return {column: declared.get(name) for column, name in found.items()}

    def _ranged(self, table: Table) -> set[int]:
        return set(self._columns(table, sorted(set(self._schema.ranges or ()) - {EVERY_NUMBER})))

    def _numeric(self, table: Table) -> set[int]:
        asked = self._columns(table, self._config.numeric_columns)
        # An empty column must not pass for one that the model reads.
        read = [c for c in table.named(self._wanted.columns - {""}) if table.sample(c)]
        return {*asked, *self._ranged(table), *read}

    def of_columns(self, table: Table, others: list[int]) -> list[Block]:
        config, wanted = self._config, self._wanted
        left_out = {*others, *self._columns(table, config.ignore_columns)}
        categorical, ranged = self._categorical(table), self._ranged(table)
        if table.separator is None and table.names and not table.names[0]:
            left_out.add(0)  # a frame's own index
        columns = [column for column in table.columns if column not in left_out]
        # "*" does not cover node attributes: a single node may be all that has one of them.
        if EVERY_NUMBER in (self._schema.ranges or ()) and NODE not in (table.names or ()):
            ranged |= {c for c in columns if c not in categorical and plainly_numeric(table, c)}
        undated, numeric = self._columns(table, config.numeric_columns), self._numeric(table)

        def days(column: int) -> np.ndarray | None:
            if wanted.first_format or column in undated:
                return None
            name = plain(table.name(column))
            known = config.date_order or self.date_orders.get(name)
            dates = days_of(table, column, known, config.first_year)
            if dates and dates.order and not known:
                self.date_orders[name] = dates.order
            return dates.days if dates else None

        declared = Declared(
            categorical=categorical,
            ranged=ranged,
            numeric=numeric,
            unused=set(columns) - numeric if wanted.features and table.names else (),
            missing=self._columns(table, self._schema.missing),
            days=days,
            ordered=config.date_order is not None,
            # A saved model's categories are matched by their names afterwards.
            spellings=config.spellings
            or ("apart" if wanted.features or wanted.first_format else None),
            first_format=wanted.first_format,
        )
        blocks, kinds = column_features(table, columns, declared, self._notes)
        self.inferred += kinds
        if table.names is None or table.guessed:
            self.inferred.append(COLUMNS)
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
        sheet = _sheet_of(self._config, "features")
        table = node_table.read_node_table(
            given, "features", [id_name], notes, self._config.encoding, sheet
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

    def _columns(self, table: Table, names: Sequence[str] | None) -> dict[int, str]:
        """Maps this table's columns to those of `names` that it has.

        The rest may be in the other.
        """
        found = {}
        for name, parts in rejoined(names or (), table.called).items():
            if len(columns := table.called(name)) == 1:
                found[columns[0]] = name
                self._unseen -= {*parts}
        return found
