"""Geom-GCN's text files."""

import pytest
from helpers import dense

import jgnnmi
from jgnnmi import InputError

NODES = "node_id\tfeature\tlabel\n1\t0,1\t0\n0\t1,0.5\t1\n2\t1,1\t1\n"

EDGES = "node_id\tnode_id\n0\t1\n1\t0\n2\t2\n2\t1\n"


def load_geom_gcn(folder, nodes=NODES, edges=EDGES):
    (folder / "out1_node_feature_label.txt").write_bytes(nodes.encode())
    (folder / "out1_graph_edges.txt").write_bytes(edges.encode())
    return jgnnmi.load(folder)


@pytest.mark.parametrize(
    "resave",
    [
        str,
        str.upper,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", ";"),
        lambda text: text.replace("\n", "\n\t\t\n\n"),
        lambda text: "Chameleon pages\n\n" + text + "# the end\n",
        lambda text: "2024 export\n" + text,
        lambda text: text.partition("\n")[2],
    ],
)
def test_geom_gcn_as_people_save_it(tmp_path, resave):
    graph = load_geom_gcn(tmp_path, resave(NODES), resave(EDGES))
    assert dense(graph.features).tolist() == [[1, 0.5], [0, 1], [1, 1]]
    assert graph.labels.tolist() == [1, 0, 1]
    assert graph.edges.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"nodes": NODES.replace("0.5", "half")}, "line 3: .*half"),
        ({"nodes": NODES.replace("0.5", "nan")}, "feature 1 of node 0 is nan"),
        ({"nodes": NODES.replace("1,1", "1")}, "line 4: 3 numbers"),
        ({"nodes": NODES.replace("\n2", "\n1")}, "missing or repeated"),
        ({"nodes": NODES.replace("feature\tlabel", "label\tfeature")}, "must have the columns"),
        ({"nodes": NODES.partition("\n")[0]}, "one row of id"),
        ({"nodes": NODES.replace("\t0\n", "\t\n").replace("\t1\n", "\t\n")}, "a cell is empty"),
        ({"edges": ""}, "edges.txt is empty"),
        ({"edges": EDGES + "0\t3\n"}, "leads to no node"),
        ({"edges": EDGES.replace("id\n0\t1", "id\n0\tone")}, "line 2: .*one"),
    ],
)
def test_damaged_geom_gcn_files_name_the_cause(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_geom_gcn(tmp_path, **files)
