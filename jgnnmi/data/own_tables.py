"""A graph from a user's own tables."""

import dataclasses
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.data import feature_files, node_table
from jgnnmi.data.edge_table import read_edges
from jgnnmi.data.feature_columns import (
    Block,
    column_features,
    degree_block,
    joined,
    plainly_numeric,
)
from jgnnmi.data.graph import Graph, canonical_edges, is_path, with_flags
from jgnnmi.data.notes import LoadingNotes
from jgnnmi.data.schema import CLASSES, COLUMNS, EVERY_NUMBER, Schema, as_schema, schema_text
from jgnnmi.data.table import Table, counts_up, plain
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


def load_tables(
    edges: Any, nodes: Any, features: Any = None, config: TableConfig | None = None
) -> Graph:
    """Builds a graph from tables: paths of CSV, TSV, spaced, gzipped or Parquet files, or frames.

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
    config, notes = config or TableConfig(), LoadingNotes()
    schema: Any = as_schema(config.schema or {})
    asked = [name for name in (config.id_column, config.label_column) if name is not None]
    table = node_table.read_node_table(nodes, "nodes", asked, notes)
    table.note_numbered_row(notes)
    id_at = node_table.id_column(table, config.id_column)
    label_at = node_table.label_column(table, id_at, config.label_column, notes)
    notes.tell(f"{table.source}: ids from {table.name(id_at)}, labels from {table.name(label_at)}")
    ids = node_table.read_ids(table, id_at, notes)
    labels, classes = node_table.read_labels(table, label_at, schema.classes, notes)
    pairs = read_edges(edges, ids, table.source, notes)
    node_table.check_totals(table, ids, pairs, notes)

    reader = _Features(config, schema, ids, notes)
    blocks = reader.of_columns(table, [id_at, label_at])
    if features is not None:
        blocks += reader.of_file(features, table.name(id_at), table.name(label_at))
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
    return notes.added_to(graph)


class _Features:
    def __init__(
        self, config: TableConfig, schema: Schema, ids: pd.Index, notes: LoadingNotes
    ) -> None:
        self._config, self._schema, self._ids, self._notes = config, schema, ids, notes
        self._categories = dict.fromkeys(config.categorical_columns or ())
        self._categories |= schema.categories or {}
        self._unseen = {*(config.ignore_columns or ()), *self._categories}
        self.inferred: list[str] = []

    def of_columns(self, table: Table, others: list[int]) -> list[Block]:
        left_out = {*others, *self._columns(table, self._config.ignore_columns)}
        named = self._columns(table, self._categories)
        categorical = {column: self._categories[name] for column, name in named.items()}
        ranged = self._columns(table, set(self._schema.ranges or ()) - {EVERY_NUMBER})
        if table.separator is None and table.names and not table.names[0]:
            left_out.add(0)  # a frame's own index
        columns = [column for column in table.columns if column not in left_out]
        if EVERY_NUMBER in (self._schema.ranges or ()):
            ranged |= {c: "" for c in columns if c not in named and plainly_numeric(table, c)}
        blocks, kinds = column_features(table, columns, categorical, ranged, self._notes)
        self.inferred += kinds + [COLUMNS] * (table.names is None or table.guessed)
        return blocks

    def of_file(self, given: Any, id_name: str, label_name: str) -> list[Block]:
        ids, notes, order = self._ids, self._notes, self._config.feature_order
        source, kind = "the features", ""
        if is_path(given):
            given = Path(given).expanduser()
            source, kind = str(given), Path(given.name.lower().removesuffix(".gz")).suffix
        if kind == ".json" or isinstance(given, Mapping):
            width = self._schema.indexed_features
            return [feature_files.index_features(given, source, ids, width, notes)]
        if kind in (".npy", ".npz") or not isinstance(given, Path | pd.DataFrame):
            return [feature_files.matrix_features(given, source, ids, order)]
        table = node_table.read_node_table(given, "features", [id_name], notes)
        if table.may_have_header and counts_up(table.first_row) and len(table.frame) > len(ids):
            table = table.with_guessed_header(notes)
        rows, id_column = feature_files.matched_rows(table, ids, id_name, order, notes)
        if labels := table.named([plain(label_name)]):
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
