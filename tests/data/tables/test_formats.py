"""Tables in Parquet, Feather, NumPy, GraphML, GML and Matrix Market files."""

import gzip
import io
import zipfile
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from data.samples import (
    EDGES,
    EDGES_TEXT,
    EXPECTED,
    NODES,
    as_networkx,
    assert_as_meant,
    by_id,
    load,
    load_text,
    write_workbook,
    written,
)

import jgnnmi
from jgnnmi import InputError

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


def test_gzip_parquet_and_frames():
    load_text()
    with gzip.open("edges.csv.gz", "wt", encoding="utf-8") as file:
        file.write(EDGES_TEXT)
    frame = pd.read_csv("nodes.csv", dtype={"id": str}, keep_default_na=False)
    frame.set_index("id").to_parquet("nodes.parquet")
    for nodes in ("nodes.parquet", frame, frame.set_index("id").rename_axis(None), frame[::-1]):
        assert by_id(jgnnmi.load_tables("edges.csv.gz", nodes)) == EXPECTED


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("table.feather", pd.DataFrame.to_feather),
        ("table.arrow", pd.DataFrame.to_feather),
        (
            "table.npy",
            lambda t, n: np.save(n, t.to_records(index=False, column_dtypes={"label": "U3"})),
        ),
    ],
)
def test_feather_and_numpy_tables(name, write):
    write(NODES, f"nodes_{name}")
    write(EDGES, f"edges_{name}")
    assert_as_meant(load(f"nodes_{name}", f"edges_{name}"))


@pytest.mark.parametrize("folder", ["nodes", "nodes.parquet"])
def test_a_folder_of_parquet_parts(folder):
    with pytest.raises(InputError, match="No such file"):
        load(folder)
    Path(folder).mkdir()
    written("", f"{folder}/_SUCCESS")
    with pytest.raises(InputError, match="no Parquet file"):
        load(folder)
    NODES[:2].rename_axis("__null_dask_index__").to_parquet(f"{folder}/part.2.parquet", index=True)
    NODES[2:].rename_axis("__null_dask_index__").to_parquet(f"{folder}/part.10.parquet", index=True)
    assert_as_meant(load(folder))
    NODES[2:].assign(debt=1).to_parquet(f"{folder}/part.10.parquet")
    with pytest.raises(InputError, match="different columns"):
        load(folder)


def test_parquet_parts_in_a_folder_for_each_label():
    NODES.to_parquet("nodes", partition_cols=["label"], index=False)
    graph = load("nodes")
    found = zip(graph.ids, np.take(graph.class_names, graph.labels), *graph.features.T, strict=True)
    assert set(found) == set(NODES.astype({"id": str}).itertuples(index=False))


GML = """Creator "a program"
graph
[
  node [ id 10 label "thé" age 1.5 graphics [ x 1 y 2 ] ]
  node [ id 100000 label "b" age 20 ]
  node [ id 12 label "th&#233;" age -3 ]
  node [ id 13 label "b" age 4 ]
  edge [ source 10 target 100000 ]
  edge [ source 12 target 10 ]
  edge [ source 13 target 12 ]
  edge [ source 13 target 12 ]
]"""


def test_gml_by_its_ids_or_by_the_names_that_networkx_writes():
    assert_as_meant(jgnnmi.load(written(GML, "ids.gml")))
    graph = as_networkx()
    networkx.set_node_attributes(graph, networkx.get_node_attributes(graph, "label"), "y")
    networkx.write_gml(graph, "names.gml")
    assert_as_meant(jgnnmi.load("names.gml"))


GRAPHML = """<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="y" for="node" attr.name="label" attr.type="string"><default>a</default></key>
<key id="x" for="node" attr.name="age" attr.type="int"><default>3</default></key>
<key id="w" for="edge" attr.name="weight" attr.type="int"><default>5</default></key>
<graph><node id="1"/><node id="2"/><edge source="1" target="2"/></graph></graphml>"""


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.graphml", GRAPHML.replace("<edge", '<node id="1"/><edge'), "2 nodes have the id '1'"),
        ("g.graphml", GRAPHML.replace('target="2', 'target="3'), "edge 1 leads to '3'"),
        ("g.graphml", GRAPHML.replace("</graph>", "</graph><graph/>"), "holds 2 graphs"),
        ("g.graphml", GRAPHML.replace('id="2"/>', 'id="2"><graph/></node>'), "holds 2 graphs"),
        ("g.graphml", GRAPHML.replace("<edge", "<node/><edge"), "a node has no id"),
        ("g.gml", GML.replace("id 13", "id 12"), "12 is duplicated"),
        ("g.gml", GML.replace("target 12", "target 14"), "undefined target 14"),
        ("g.gml", GML + "\ngraph [ ]", "more than one graph"),
    ],
)
def test_a_fault_in_a_graph_file_is_named(name, text, message):
    with pytest.raises(InputError, match=message):
        jgnnmi.load(written(text, name))


def test_graphmls_defaults_hold_for_nodes_and_edges():
    graph = jgnnmi.load(written(GRAPHML, "g.graphml"))
    assert (graph.features.tolist(), graph.arcs.weights.tolist()) == ([[3], [3]], [5, 5])


def test_matrix_market():
    scipy.io.mmwrite("a.mtx", load().adjacency, symmetry="symmetric")
    scipy.io.mmwrite("x.mtx", scipy.sparse.coo_array(NODES[["age"]].to_numpy()))
    assert_as_meant(jgnnmi.load_tables("a.mtx", NODES[["id", "label"]], "x.mtx"))
    from_one = load(NODES.assign(id=[2, 1, 3, 4]), "a.mtx", feature_order="id")
    assert from_one.edges.tolist() == [[0, 1], [1, 2], [2, 3]]
    with pytest.raises(InputError, match="give feature_order"):
        load(NODES.assign(id=[1, 0, 2, 3]), "a.mtx")


def mutated_text(content, rng):
    at, kind = rng.integers(len(content)), rng.integers(3)
    new = [b"", bytes(rng.choice(list(b'019-.e <>"/\n\xff'), 2).tolist()), b"9" * 12][kind]
    return content[:at] + new + (content[at + rng.integers(4) :] if kind else b"")


def mutated_workbook(content, rng):
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w") as new,
    ):
        changed = rng.choice([name for name in old.namelist() if "sheet" in name or "xl/w" in name])
        for name in old.namelist():
            new.writestr(
                name, mutated_text(old.read(name), rng) if name == changed else old.read(name)
            )
    return file.getvalue()


@pytest.mark.parametrize("kind", ["xlsx", "graphml", "gml", "mtx", "txt"])
def test_mutated_files_give_our_error_or_a_graph(kind):
    write_workbook("file.xlsx")
    written(GML, "file.gml")
    networkx.write_graphml(as_networkx(), "file.graphml")
    networkx.write_edgelist(as_networkx(), "file.txt")
    scipy.io.mmwrite("file.mtx", load().adjacency)
    file, rng, refused = Path(f"file.{kind}"), np.random.default_rng(0), 0
    content = file.read_bytes()
    for _ in range(32):
        file.write_bytes((mutated_workbook if kind == "xlsx" else mutated_text)(content, rng))
        try:
            load(file if kind in ("xlsx", "graphml", "gml") else NODES, file)
        except InputError:
            refused += 1
    assert refused > 8
