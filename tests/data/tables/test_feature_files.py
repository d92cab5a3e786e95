"""A separate file of features is matched to the right nodes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from data.samples import PLAIN_NODES, load_plain, load_text
from helpers import dense

import jgnnmi
from jgnnmi import InputError, TableConfig

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


def test_features_follow_their_ids_wherever_those_stand():
    frame = pd.DataFrame({"f": [0.5, 1.5, 2.5], "user_id": [2, 0, 1]})
    frame.to_csv("indexed.csv")
    frame.to_csv("last.csv", index=False)
    pd.DataFrame([[1.5], [2.5], [0.5]]).to_csv("numbered.csv")
    unnamed = pd.DataFrame(frame[["f"]].to_numpy(), index=[2, 0, 1])
    for features in (frame, unnamed, "indexed.csv", "last.csv", "numbered.csv"):
        graph = load_text("id,label\n0,a\n1,b\n2,a", "1,2", features)
        assert graph.features.tolist() == [[1.5], [2.5], [0.5]]
    with pytest.raises(InputError, match="give feature_order"):
        load_text("id,label\n1,a\n0,b\n2,a", "1,2", "numbered.csv")
    with pytest.raises(InputError, match="rank may be the ids"):
        load_text("id,label\n0,a\n1,b\n2,a", "1,2", frame.rename(columns={"user_id": "rank"}))


def test_each_kind_of_features_file(tmp_path):
    bare, matrix = "id,label\n2,a\n0,b\n1,a\n", np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]], "f4")
    np.save("x.npy", matrix)
    scipy.sparse.save_npz("x.npz", scipy.sparse.coo_array(matrix))
    np.savetxt("x.txt", matrix)
    (tmp_path / "x.json").write_text('{"2": [1], "0": [2, 0, 2]}')
    pd.DataFrame(matrix).iloc[[1, 2, 0]].to_csv("x.csv")
    for file in ("x.npy", "x.npz", "x.txt", "x.json", "x.csv"):
        assert (
            dense(load_text(bare, "0,1", file, feature_order="id").features).tolist()
            == matrix[[2, 0, 1]].tolist()
        )
    assert (
        load_text(bare, "0,1", "x.npy", feature_order="table").features.tolist() == matrix.tolist()
    )
    with pytest.raises(InputError, match="give feature_order"):
        load_text(bare, "0,1", "x.npy")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("x.json", '{"7": [1], "8": [0]}', "'8' is no node"),
        ("x.json", '{"7": [1], "7": [0]}', "'7' is listed twice"),
        ("x.json", '{"7": [0.5]}', "node '7' has 0.5"),
        ("x.json", '{"7": [99999999999]}', "below the limit of 10,000,000"),
        ("x.json", '{"7": [0, 1, 1], "NA": [1, 0, 0]}', "seems to hold feature values"),
        pytest.param("x.json", "[" * 100_000, "as JSON", id="deep"),
        ("x.csv", "id,f\n7,1\n007,2\nNA,3", "no row for node 'Zoë'"),
        ("x.csv", "a,1\nb,2\nc,3\nd,4", "row 1: the node table has no node 'a'"),
        ("x.csv", "1,2\n3,4", "2 rows without ids, for 4 nodes"),
    ],
)
def test_a_fault_in_the_features_is_named(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load_text(features=name)


@pytest.mark.parametrize("first", [1, 0, 101])
def test_matrices_of_edges_and_features_follow_one_order(first):
    places = np.array([2, 0, 3, 1])
    nodes = PLAIN_NODES[["label"]].assign(id=places + first)
    scipy.io.mmwrite("a.mtx", scipy.sparse.coo_array(([1], ([0], [1])), (4, 4)))
    scipy.io.mmwrite("x.mtx", np.array([[5.0], [6], [7], [8]]))
    for tables in (("a.mtx", nodes.assign(x=1)), ([(first, first + 1)], nodes, "x.mtx")):
        with pytest.raises(InputError, match=f"{first + 3} out of order.* give feature_order"):
            jgnnmi.load_tables(*tables)
    for order, features in {"id": 5 + places, "table": [5, 6, 7, 8]}.items():
        graph = jgnnmi.load_tables("a.mtx", nodes, "x.mtx", TableConfig(feature_order=order))
        assert graph.features[:, 0].tolist() == list(features)
        assert graph.features[graph.edges[0], 0].tolist() == [5, 6]


def test_the_row_numbers_that_r_writes_are_not_taken_for_ids():
    Path("x.csv").write_text('"","f"\n"1",5\n"2",6\n"3",7\n"4",8\n')
    nodes = PLAIN_NODES[["id", "label"]][::-1]
    with pytest.raises(InputError, match="give feature_order"):
        load_plain(nodes, features="x.csv")
    assert load_plain(nodes, features="x.csv", feature_order="id").features[:, 0].tolist() == [
        8,
        7,
        6,
        5,
    ]
