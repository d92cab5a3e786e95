"""Graphs from networkx, jraph and PyTorch Geometric."""

import hypothesis
import networkx
import pytest
from data.samples import frames, graphs

import jgnnmi
from jgnnmi.data.graph import fingerprint
from jgnnmi.nn import from_jraph, to_jraph

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


def test_attributes_that_only_some_nodes_have():
    graph = networkx.path_graph(3)
    networkx.set_node_attributes(
        graph, {0: {"y": 0, "age": 7}, 1: {"y": 1, "at": [1, 2]}, 2: {"age": 8}}
    )
    read = jgnnmi.from_networkx(graph)
    assert read.labels.tolist() == [0, 1, -1]
    assert read.feature_names == ("age", "at[0]", "at[1]", "age=(missing)", "at=(missing)")
    assert read.features.tolist() == [[7, 0, 0, 0, 1], [0, 1, 2, 1, 0], [8, 0, 0, 0, 1]]


@hypothesis.settings(max_examples=10)
@hypothesis.given(graphs())
def test_a_graph_comes_back_from_each_library(graph):
    theirs = networkx.Graph()
    theirs.add_nodes_from(
        (n, {"x": x, "label": y})
        for n, x, y in zip(graph.ids, graph.features, graph.labels, strict=True)
    )
    theirs.add_edges_from(graph.ids[graph.edges])
    copies = [from_jraph(to_jraph(graph, backend), graph.labels) for backend in ("csr", "jraph")]
    copies += [jgnnmi.from_networkx(theirs), jgnnmi.load_tables(*frames(graph))]
    copies += [
        jgnnmi.Graph(features=graph.features, labels=graph.labels, edges=3 * graph.adjacency)
    ]
    assert {fingerprint(copy) for copy in copies} == {fingerprint(graph)}
    assert "weights of edges are ignored" in copies[-1].notes[0]


def test_pytorch_geometrics_data(awkward):
    torch = pytest.importorskip("torch", reason="needs the oracle extra: make oracle")
    from torch_geometric.data import Data

    x, y, edges = (
        torch.tensor(part) for part in (awkward.features, awkward.labels, awkward.edges.T)
    )
    for features in (x.clone().requires_grad_(), x.to_sparse()):
        assert fingerprint(jgnnmi.from_pyg(Data(features, edges, y=y[:, None]))) == fingerprint(
            awkward
        )
