"""Small tables, and ways to load them, for the tests of the readers."""

from pathlib import Path

import networkx
import numpy as np
import pandas as pd
from helpers import dense
from hypothesis import strategies as st

import jgnnmi
from jgnnmi import TableConfig
from jgnnmi.data.tables.own_tables import Wanted, read_tables

NODES_TEXT = """id,label,age,city
007,café,1.5,Köln
7,tea,20,Paris
NA,,-3.25,Köln
Zoë,tea,0.5,Paris
"""

EDGES_TEXT = "source,target\n007,7\nNA,Zoë\n7,NA\n"

EXPECTED = {
    "007": ("café", [1.5, 1, 0], {"7"}),
    "7": ("tea", [20, 0, 1], {"007", "NA"}),
    "NA": (None, [-3.25, 1, 0], {"7", "Zoë"}),
    "Zoë": ("tea", [0.5, 0, 1], {"NA"}),
}


def load_text(nodes=NODES_TEXT, edges=EDGES_TEXT, features=None, **settings):
    for name, text in {"nodes.csv": nodes, "edges.csv": edges}.items():
        with open(name, "wb") as file:  # noqa: PTH123
            file.write(text if isinstance(text, bytes) else text.encode())
    return jgnnmi.load_tables("edges.csv", "nodes.csv", features, TableConfig(**settings))


def by_id(graph):
    rows = zip(
        graph.ids, graph.labels, dense(graph.features), graph.adjacency.tolil().rows, strict=True
    )
    return {
        name: (
            graph.class_names[label] if label >= 0 else None,
            row.tolist(),
            set(graph.ids[around]),
        )
        for name, label, row, around in rows
    }


PLAIN_NODES = pd.DataFrame({"id": [1, 2, 3, 4], "label": list("abab"), "age": [1.5, 20, -3, 4]})

PLAIN_EDGES = "source,target\n1,2\n2,3\n3,4"


def load_plain(nodes=PLAIN_NODES, edges=PLAIN_EDGES, features=None, wanted=(), **settings):
    text = nodes if isinstance(nodes, str) else nodes.to_csv(index=False)
    Path("nodes.csv").write_text(text, "utf-8")
    Path("edges.csv").write_text(edges, "utf-8")
    return read_tables("edges.csv", "nodes.csv", features, TableConfig(**settings), Wanted(wanted))


def label_names(graph):
    return [graph.class_names[label] if label >= 0 else None for label in graph.labels]


NODES = pd.DataFrame(
    {"id": [10, 100000, 12, 13], "label": ["thé", "b", "thé", "b"], "age": [1.5, 20, -3, 4]}
)

EDGES = pd.DataFrame({"source": [10, 12, 13], "target": [100000, 10, 12], "weight": [4, 0.5, 2]})


def written(text, name="file.csv", encoding="utf-8"):
    Path(name).write_text(text, encoding)
    return name


def load(nodes=NODES, edges=EDGES, **settings):
    return jgnnmi.load_tables(edges, nodes, config=TableConfig(**settings))


def assert_as_meant(graph):
    assert list(graph.ids) == ["10", "100000", "12", "13"]
    assert [graph.class_names[label] for label in graph.labels] == list(NODES["label"])
    assert dense(graph.features).tolist() == NODES[["age"]].to_numpy().tolist()
    assert graph.edges.tolist() == [[0, 1], [0, 2], [2, 3]]


def as_networkx():
    graph = networkx.DiGraph()
    graph.add_nodes_from(NODES.set_index("id").to_dict("index").items())
    graph.add_weighted_edges_from(EDGES.itertuples(index=False), k="a, {b}")
    return graph


def write_workbook(name="both.xlsx"):
    with pd.ExcelWriter(name) as book:
        pd.DataFrame([["About this file"]]).to_excel(book, sheet_name="About", header=False)
        EDGES.to_excel(book, sheet_name="Edges", index=False)
        NODES.to_excel(book, sheet_name="Nodes", index=False, startrow=2, startcol=1)
        book.sheets["Nodes"]["A1"] = "Our customers"
    return name


NAMES = st.text(st.sampled_from(" ,;|\t\"'=07NAé中.-"), min_size=1, max_size=4).filter(
    lambda name: name == name.strip() and name.strip(',;|" \t')
)


@st.composite
def graphs(draw):
    ids = draw(st.lists(NAMES, min_size=5, max_size=9, unique=True))
    rng, nodes = np.random.default_rng(draw(st.integers(0, 999))), len(ids)
    features = rng.normal(size=(nodes, 4)) * (
        rng.random((nodes, 4)) < draw(st.sampled_from([0.1, 1]))
    )
    features[0, -1] = 1
    edges = np.r_[[(0, 1), (2, 3)], rng.integers(nodes, size=(draw(st.integers(0, 12)), 2))]
    return jgnnmi.Graph(features=features, labels=rng.permutation(nodes) % 3, edges=edges, ids=ids)


def frames(graph):
    nodes = pd.DataFrame(graph.features).add_prefix("f").assign(label=graph.labels, id=graph.ids)
    return pd.DataFrame(graph.ids[graph.edges], columns=["source", "target"]), nodes
