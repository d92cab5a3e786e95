"""The flags that name a graph."""

import dataclasses
import sys
import warnings
from pathlib import Path

from jgnnmi.cli.flags import Given, Groups
from jgnnmi.data.graph import Graph
from jgnnmi.data.layouts import WHOLE_GRAPHS
from jgnnmi.data.load import load
from jgnnmi.data.notes import LoadingWarning
from jgnnmi.data.published.catalog import SOURCES
from jgnnmi.data.synthetic import FLAG_PREFIX, DemoConfig, generate
from jgnnmi.data.tables.config import TableConfig
from jgnnmi.data.tables.interaction_table import InteractionConfig, load_interactions
from jgnnmi.data.tables.own_tables import Wanted, read_tables
from jgnnmi.errors import InputError
from jgnnmi.options import Options, option, path, whole


class DatasetFlags(Options):
    dataset: str = option("demo", path, f"demo (synthetic), {', '.join(SOURCES)}, or a path")
    data_dir: str | None = option(None, path, "where named sets lie (default: JGNNMI_DATA_DIR)")
    min_class_size: int | None = option(
        None, whole(1), "the smallest class kept of facebook100/NAME, reddit, ogbn-products, a path"
    )


class TableFiles(Options):
    edges: str | None = option(None, path, "your own graph: a table of the ids of each edge's ends")
    nodes: str | None = option(None, path, "and a table of each node's id, label and features")
    features: str | None = option(None, path, "more features: a table, .npy, sparse .npz or .json")


class InteractionFile(Options):
    interactions: str | None = option(None, path, "or a table with a user and an item in each row")


_SHARED = {"date_order", "encoding"}  # by both kinds of table
GRAPH: Groups = {DatasetFlags: "", TableFiles: "", TableConfig: "", DemoConfig: FLAG_PREFIX}
ANY_TASK: Groups = {**GRAPH, InteractionFile: "", InteractionConfig: ""}


def names_a_graph(given: Given) -> bool:
    named = "dataset" in given[DatasetFlags] or given.get(InteractionFile)
    return bool(named or given[TableFiles] or given[DemoConfig])


def graph_of(
    given: Given, wanted: Wanted | None = None, *, unlabelled: bool = False, task: str | None = None
) -> Graph:
    """Loads the graph and prints its notes. `wanted` is how a saved model's tables were read."""
    if Path(file := given[DatasetFlags].get("dataset", "")).suffix.lower() in WHOLE_GRAPHS:
        named = {name: value for name, value in given[DatasetFlags].items() if name != "dataset"}
        files = {"edges": file, "nodes": file} | given[TableFiles]
        given = given | {DatasetFlags: named, TableFiles: files}
    tabled = given[TableFiles] or given[TableConfig].keys() - {"schema", "encoding"}
    if task == "node_regression" and tabled:
        given = given | {TableConfig: given[TableConfig] | {"numeric_labels": True}}
    unlabelled |= task == "link_prediction"
    with warnings.catch_warnings(action="ignore", category=LoadingWarning):
        if given.get(InteractionFile) or given.get(InteractionConfig, {}).keys() - _SHARED:
            graph = _from_interactions(given)
        else:
            graph = _from_tables(given, wanted, unlabelled) if tabled else _by_name(given)
    for note in graph.notes:
        print(f"loading: {note}", file=sys.stderr)
    return graph


def _from_interactions(given: Given) -> Graph:
    if not (file := InteractionFile(**given[InteractionFile]).interactions):
        raise InputError(f"--{min(given[InteractionConfig].keys() - _SHARED)} needs --interactions")
    others = {name for group in GRAPH for name in given[group]} - {*_SHARED, "data_dir"}
    if others:
        raise InputError(f"--{min(others)} does not go with --interactions; give one graph")
    return load_interactions(file, InteractionConfig(**given[InteractionConfig]))


def _from_tables(given: Given, wanted: Wanted | None, unlabelled: bool) -> Graph:
    files = TableFiles(**given[TableFiles])
    if not (files.edges and files.nodes):
        flag = next(iter(given[TableFiles] or given[TableConfig]))
        raise InputError(f"--{flag} is for a graph of tables, which needs both --edges and --nodes")
    others = [*given[DatasetFlags], *(FLAG_PREFIX + name for name in given[DemoConfig])]
    if flags := [name for name in others if name != "data_dir"]:
        raise InputError(f"--{flags[0]} does not go with --edges and --nodes; give one graph")
    config = TableConfig(**given[TableConfig])
    config = dataclasses.replace(config, unlabelled=True) if unlabelled else config
    return read_tables(files.edges, files.nodes, files.features, config, wanted or Wanted())


def _by_name(given: Given) -> Graph:
    named = DatasetFlags(**given[DatasetFlags])
    schema = given[TableConfig].get("schema")
    if not given[DemoConfig] or schema:
        return load(
            named.dataset, named.data_dir, min_class_size=named.min_class_size, schema=schema
        )
    if named.dataset.lower() != "demo":
        raise InputError(f"the --{FLAG_PREFIX}* flags shape the demo graph, not {named.dataset}")
    return generate(DemoConfig(**given[DemoConfig]))
