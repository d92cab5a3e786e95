"""Which columns of an edge table are its ends and its weights."""

import networkx
import numpy as np
import pytest
from data.samples import (
    EDGES,
    NODES,
    PLAIN_NODES,
    as_networkx,
    assert_as_meant,
    load,
    load_plain,
    written,
)

from jgnnmi import InputError

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


@pytest.mark.parametrize(
    "ends", ["userId,movieId", "user,item", "id,paper_id", ":START_ID(User),:END_ID(Film)"]
)
def test_ends_that_may_be_two_kinds_of_node(ends):
    with pytest.raises(InputError, match=r"two kinds of node.* --edge_columns="):
        load_plain(edges=f"{ends}\n1,2\n3,2")
    assert load_plain(edges=f"{ends}\n1,2\n3,2", edge_columns=ends).edges.tolist() == [
        [0, 1],
        [1, 2],
    ]
    apart = load_plain(PLAIN_NODES.assign(id=["u1", "u2", "m1", "m2"]), f"{ends}\nu1,m1")
    assert apart.edges.tolist() == [[0, 2]]


@pytest.mark.parametrize(
    "ends",
    ["user_id,friend_id", "citing,cited", "userA,userB", "V1,V2", "from_user,to_user", "i,j"],
)
def test_ends_of_one_kind_need_no_flag(ends):
    assert load_plain(edges=f"{ends}\n1,2\n3,2").edges.tolist() == [[0, 1], [1, 2]]


def test_the_ends_can_be_named_or_numbered():
    for edges, ends in {"a,b,c\n1,2,3\n2,4,1": "c,b", "1,2,3\n2,4,1": "3,2"}.items():
        graph = load_plain(edges=edges, edge_columns=ends, directed=True)
        assert graph.arcs.pairs.tolist() == [[2, 1], [0, 3]]
    with pytest.raises(InputError, match="must name two columns"):
        load_plain(edge_columns="source,source")


@pytest.mark.parametrize(
    ("edges", "weights"),
    [
        ("source,target,weight\n1,2,2\n2,3,0\n3,4,1", [2, 1, 2, 1]),
        ("1 2 0.5\n2 3 0.000e+00\n3 4 1", [0.5, 1, 0.5, 1]),
        ("source;target;count\n1;2;2,5\n2;3;0,0\n3;4;1", None),
        ("source,target,label\n1,2,True\n2,3,False\n3,4,True", None),
    ],
)
def test_rows_of_weight_zero(edges, weights):
    with pytest.raises(InputError, match=r"is 0, in 1 rows.* --edge_weights=drop_zeros"):
        load_plain(edges=edges)
    dropped = load_plain(edges=edges, edge_weights="drop_zeros")
    assert dropped.edges.tolist() == [[0, 1], [2, 3]]
    assert (dropped.arcs and dropped.arcs.weights.tolist()) == weights
    assert len(load_plain(edges=edges, edge_weights="keep_zeros").edges) == 3


def test_a_first_row_that_may_be_pandas_header():
    nodes = PLAIN_NODES.assign(id=range(4))
    with pytest.raises(InputError, match=r"as pandas heads columns; give --edge_header"):
        load_plain(nodes, "0,1\n2,3")
    assert load_plain(nodes, "0,1\n2,3", edge_header="true").edges.tolist() == [[2, 3]]
    for edges, header in (("0,1\n2,3", "false"), ("0 1\n2 3", None), ("0,1\n2,3\n1,0", None)):
        assert load_plain(nodes, edges, edge_header=header).edges.tolist() == [[0, 1], [2, 3]]
    assert load_plain(nodes, "4 1\n2 3", edge_header=True).edges.tolist() == [[2, 3]]


def arcs_of(name):
    graph = load(edges=name, directed=True)
    assert_as_meant(graph)
    assert graph.arcs.pairs.tolist() == [[0, 1], [2, 0], [3, 2]]
    return graph.arcs


@pytest.mark.parametrize(
    "write",
    [
        lambda name: written("~to,~from,weight:Double\n100000,10,4\n10,12,.5\n12,13,2", name),
        lambda name: networkx.write_edgelist(as_networkx(), name),
        lambda name: np.savetxt(name, EDGES),
        lambda name: EDGES.astype(float).to_csv(name, index=False),
    ],
)
def test_weighted_edge_lists_of_other_programs(write):
    write("edges.txt")
    np.testing.assert_array_equal(arcs_of("edges.txt").weights, [4, 0.5, 2])


@pytest.mark.parametrize(
    "text",
    [
        "~id,~from,~to,~label\n1,10,100000,K\n2,12,10,K\n3,13,12,K",
        "\n".join(networkx.generate_edgelist(networkx.DiGraph(EDGES.iloc[:, :2].values.tolist()))),
        '"from" "to"\n"1" 10 1e+05\n"2" 12 10\n"3" 13 12',
        ":START_ID(P),:END_ID(P),:TYPE\n10,100000,K\n12,10,K\n13,12,K",
    ],
)
def test_unweighted_edge_lists_of_other_programs(text):
    assert arcs_of(written(text, "edges.txt")).weights is None


def test_edges_as_a_plain_numpy_array():
    np.save("edges.npy", EDGES[["source", "target"]].to_numpy())
    assert_as_meant(load(edges="edges.npy"))


def test_a_filtered_frames_index_is_named_as_a_doubt():
    with pytest.raises(InputError, match="rises as pandas' index does"):
        load(NODES.assign(id=range(4)), written("0,2,3\n2,1,3"))
    assert len(load(NODES.assign(id=range(4)), written("0,2,1\n2,3,1")).edges) == 2


@pytest.mark.parametrize(
    ("weight", "cause"), [("", "the weight is missing"), ("x", "weight is 'x'")]
)
def test_weights_that_cannot_be_read_are_named(weight, cause):
    edges = written(EDGES.to_csv(index=False).replace("0.5", weight))
    with pytest.raises(InputError, match=f"row 3: {cause}.* --edge_weights=ignore"):
        load(edges=edges)
    assert_as_meant(graph := load(edges=edges, edge_weights="ignore"))
    assert graph.arcs is None
