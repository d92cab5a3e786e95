"""Files that another library reads: Parquet, Feather, GraphML, GML and Matrix Market."""

import collections
import contextlib
import gzip
import io
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pandas as pd
import scipy

from jgnnmi.data.limits import check_size
from jgnnmi.data.text import read_text
from jgnnmi.errors import InputError
from jgnnmi.memory import check_room

NODE = "(node)"  # the column of ids, for a graph whose nodes may have an attribute named id

_DASK_INDEX = "__null_dask_index__"  # what Dask calls an index without a name


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns any error inside the block into an `InputError` that names the file."""
    try:
        yield
    except Exception as error:  # a damaged file can raise nearly anything
        raise InputError(f"cannot read {path}: {error}") from error


def kind_of(path: Path) -> str:
    """Returns the suffix in lower case, ignoring a final .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_parquet(path: Path) -> pd.DataFrame:
    """A file, or a folder of parts as Spark and Dask write one."""
    import pyarrow.dataset  # each of these libraries is slow to import

    with reading(path):
        path.stat()  # pyarrow's error for a missing file gives no cause
        if not (files := pyarrow.dataset.dataset(path).files):
            raise InputError("the folder has no Parquet file")
        parts = pyarrow.dataset.dataset(
            sorted(files, key=_with_padded_numbers),
            partitioning="hive" if path.is_dir() else None,
            partition_base_dir=str(path),
        )
        if len({frozenset(part.physical_schema.names) for part in parts.get_fragments()}) > 1:
            raise InputError("its parts have different columns")
        check_room(4.0 * parts.count_rows() * len(parts.schema), "its rows")
        frame = parts.to_table().to_pandas()
    return frame.rename_axis(None) if frame.index.name == _DASK_INDEX else frame


def _with_padded_numbers(name: str) -> str:
    """A sort key under which part.2 comes before part.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def read_feather(path: Path) -> pd.DataFrame:
    with reading(path):
        return pd.read_feather(path)


def read_graphml(path: Path, what: str) -> pd.DataFrame:
    import networkx

    with reading(path), warnings.catch_warnings(action="ignore"):
        check_room(10.0 * path.stat().st_size, "its tree")
        _check_graphml(path)
        graph = networkx.read_graphml(path)
        if what != "edges":
            return _node_frame(graph, graph.graph["node_default"])
        for _, _, facts in graph.edges(data=True):
            facts.update(graph.graph["edge_default"] | facts)
        return networkx_edges(graph)


def _check_graphml(path: Path) -> None:
    """Refuses what networkx would hide: repeated nodes, missing nodes, and a second graph."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        root = ElementTree.parse(file).getroot()
    if (graphs := len(root.findall(".//{*}graph"))) > 1:
        raise InputError(f"it holds {graphs} graphs, side by side or nested; save one to a file")
    ids = collections.Counter(node.get("id") for node in root.iterfind("{*}graph/{*}node"))
    if None in ids:
        raise InputError("a node has no id")
    if repeated := [name for name, count in ids.items() if count > 1]:
        raise InputError(f"{ids[repeated[0]]} nodes have the id {repeated[0]!r}")
    for number, edge in enumerate(root.iterfind("{*}graph/{*}edge"), 1):
        for end in (edge.get("source"), edge.get("target")):
            if ids and end not in ids:  # a file of edges alone is checked by the node table
                raise InputError(f"edge {number} leads to {end!r}, and it has no such node")


def read_gml(path: Path, what: str, encoding: str | None) -> pd.DataFrame:
    """Reads the nodes or the edges. Distinct labels, as networkx writes them, serve as the ids."""
    import networkx

    text = read_text(path, encoding)
    with reading(path):
        # networkx refuses a repeated edge, unless the graph is declared a multigraph.
        text = re.sub(r"(?m)^\s*graph\s*\[", "graph [ multigraph 1 ", text, count=1)
        graph = networkx.parse_gml(text, label=None)
        names = networkx.get_node_attributes(graph, "label")
        are_names = len(set(map(str, names.values()))) == len(graph)
        for _, facts in graph.nodes(data=True):
            facts.pop("graphics", None)  # how it is drawn
            if are_names:
                del facts["label"]
        graph = networkx.relabel_nodes(graph, names) if are_names else graph
        return networkx_edges(graph) if what == "edges" else _node_frame(graph, {})


def _node_frame(graph: Any, defaults: Mapping[str, Any]) -> pd.DataFrame:
    if not len(graph):
        raise InputError("it has no node")
    rows = ({NODE: str(node), **defaults, **facts} for node, facts in graph.nodes(data=True))
    # The columns are sorted, or the first node's attributes would decide their order.
    return pd.DataFrame(rows).set_index(NODE).sort_index(axis=1)


def networkx_edges(graph: Any) -> pd.DataFrame:
    rows = [(str(u), str(v), facts.get("weight")) for u, v, facts in graph.edges(data=True)]
    edges = pd.DataFrame(rows, columns=["source", "target", "weight"])
    return edges.fillna({"weight": 1}) if edges["weight"].notna().any() else edges.iloc[:, :2]


def read_matrix_market(path: Path) -> Any:
    # SciPy's reader crashes the process on a last line that is cut off.
    content = (read_text(path) + "\n").encode()
    with reading(path):
        rows, columns, entries, *_ = scipy.io.mminfo(io.BytesIO(content))
        check_size("it", nodes=max(rows, columns))
        if entries > len(content):
            raise InputError(f"it claims {entries:,} entries, and is smaller")
        return scipy.io.mmread(io.BytesIO(content))
