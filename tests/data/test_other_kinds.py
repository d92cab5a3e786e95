"""The TU layout, and tables of interactions."""

import numpy as np
import pandas as pd
import pytest

import jgnnmi
from jgnnmi.cli.main import main
from jgnnmi.data.graph import fingerprint

TU = {"A": "1, 2\n2, 1\n3, 4\n4, 3\n4, 5\n5, 4\n", "graph_indicator": "1\n1\n3\n3\n3\n"}
TU |= {"graph_labels": "-1\n1\n1\n", "node_labels": "0\n5\n5\n0\n2\n"}
CLEAN = "user,item,when\n1,1,2024-01-02\n1,10,2024-01-01\n2,1,2024-03-01\n2,1,2024-02-01\n"


def tu(folder, **changes):
    for part, text in (TU | changes).items():
        (folder / f"toy_{part}.txt").write_text(text)
    return jgnnmi.load(folder)


def interactions(folder, text, **settings):
    (folder / "table.csv").write_bytes(text.encode())
    return jgnnmi.load_interactions(folder / "table.csv", jgnnmi.InteractionConfig(**settings))


def test_the_tu_layout_may_have_an_empty_graph_and_attributes(tmp_path):
    graphs = tu(tmp_path, node_attributes="0.5, 1\n" * 5)
    assert graphs.sizes.tolist() == [2, 0, 3] and graphs.labels.tolist() == [0, 1, 1]
    assert graphs.class_names == ("-1", "1") and graphs.ids.tolist() == ["1", "2", "3"]
    assert graphs.union.edges.tolist() == [[0, 1], [2, 3], [3, 4]]
    assert graphs.union.features.toarray()[1].tolist() == [0, 0, 1, 0.5, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"A": "0, 1\n"}, "has 0, and its ids count from 1 to 5"),
        ({"A": "2, 3\n"}, "of two graphs"),
        ({"A": "1, 2\n2, x\n"}, "row 2"),
        ({"node_labels": "1\n"}, "1 rows, for 5 nodes"),
        ({"graph_labels": "1\n1\n"}, "count from 1 to 2"),
    ],
)
def test_a_damaged_tu_layout_is_refused(tmp_path, changes, message):
    with pytest.raises(jgnnmi.InputError, match=message):
        tu(tmp_path, **changes)


def test_the_published_sets_have_their_sizes(data_dir):
    molecules, films = (
        jgnnmi.describe(jgnnmi.load(data_dir / name)).iloc[0]
        for name in ("NCI1", "ml-latest-small")
    )
    assert molecules[["graphs", "nodes", "edges", "features"]].tolist() == [
        4110,
        122747,
        132753,
        37,
    ]
    assert films[["users", "items", "edges"]].tolist() == [610, 9724, 100836]


def test_ids_may_overlap_and_a_repeat_has_its_first_time(tmp_path):
    graph = interactions(tmp_path, CLEAN, time_column="when")
    assert graph.ids.tolist() == ["user 1", "user 2", "item 1", "item 10"]
    assert graph.edges.tolist() == [[0, 2], [0, 3], [1, 2]]
    assert (graph.times - graph.times[1]).tolist() == [1, 0, 31]


@pytest.mark.parametrize(
    "text",
    [
        "Ratings\r\n\r\nMovie ID;USER_ID;When\r\n1;1;02.01.2024\r\n\r\n"
        "10;1;01.01.2024\r\n1;2;01.02.2024\r\n",
        "userId\titemId\twhen\n1.0\t1\t1700000002\n1\t10\t1700000001\n2\t1\t1700000003\n",
        "user,item,when\n1,1,2024-01-01 10:00:02\n1,10,2024-01-01 10:00:01\n"
        "2,1,2024-01-01 10:00:03\n",
    ],
)
def test_a_table_as_people_save_it_is_the_same(tmp_path, text):
    found, clean = (interactions(tmp_path, each, time_column="when") for each in (text, CLEAN))
    assert fingerprint(found) == fingerprint(clean) and (found.ids == clean.ids).all()


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("a,b,c\n1,2,3\n", {}, "which column holds the users"),
        (CLEAN + "3,,2024-01-01\n", {}, "item is empty"),
        (CLEAN + "Total,4,\n", {}, "'Total' is the one id"),
        (CLEAN + CLEAN, {}, "header is repeated"),
        (CLEAN + "3,1,\n", {"time_column": "when"}, "when is empty"),
        ("user,item,t\n1,1,01/02/2024\n1,2,02/01/2024\n", {"time_column": "t"}, "date_order"),
        (CLEAN, {"user_column": "item"}, "must differ"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, text, settings, message):
    with pytest.raises(jgnnmi.InputError, match=message):
        interactions(tmp_path, text, **settings)


def test_the_command_line_audits_a_recommenders_files_and_repeats(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(30, size=(300, 2)), columns=["who", "what"]).drop_duplicates()
    table.to_csv(tmp_path / "all.csv", index=False)
    table[::2].to_csv(tmp_path / "train.csv", index=False)
    rows = np.r_[np.eye(30), np.zeros((30, 30))]
    rows[30 + table["what"][::2], table["who"][::2]] = 1
    np.save(tmp_path / "rows.npy", rows)
    files = {"interactions": "all.csv", "members": "train.csv", "logits": "rows.npy", "out": "out"}
    flags = ["--user_column=who", "--item_column=what", "--noreport", "--max_auc=0.6"]
    assert main(["audit", *flags, *(f"--{k}={tmp_path / v}" for k, v in files.items())]) == 1
    assert main(["audit", f"--flagfile={tmp_path}/out/run.flags", f"--out={tmp_path}/again"]) == 1
    assert jgnnmi.load_results(tmp_path / "again").summary["auc"].max() == 1
