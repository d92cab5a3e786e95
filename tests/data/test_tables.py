"""A user's own tables: read as they were meant, or refused with the cause."""

import dataclasses
import gzip
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import dense, quick_study

import jgnnmi
from jgnnmi import InputError, TableConfig
from jgnnmi.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")

NODES = """id,label,age,city
007,café,1.5,Köln
7,tea,20,Paris
NA,,-3.25,Köln
Zoë,tea,0.5,Paris
"""
EDGES = "source,target\n007,7\nNA,Zoë\n7,NA\n"
EXPECTED = {
    "007": ("café", [1.5, 1, 0], {"7"}),
    "7": ("tea", [20, 0, 1], {"007", "NA"}),
    "NA": (None, [-3.25, 1, 0], {"7", "Zoë"}),
    "Zoë": ("tea", [0.5, 0, 1], {"NA"}),
}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def load(nodes=NODES, edges=EDGES, features=None, **settings):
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


def lines(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


def header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


@pytest.mark.parametrize(
    "resave",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r").rstrip(),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", "\t").replace(".", ","),
        lambda text: text.replace(",", " | "),
        lambda text: text.replace(",,", ',"",').replace(",", "   "),
        lambda text: text.replace(",", " , "),
        lambda text: "\n\n" + text.replace("\n", "\n\n,,,\n  \n"),
        lambda text: (
            '# exported, with, many, commas, and a " quote\n'
            + text.replace("\n7", "\n# 7,x\n7")
            + "% end"
        ),
        lambda text: "My graph\n\n" + text,
        lambda text: "My graph,,,\nSaved on 3 May, 2024\n,,,\n" + text,
        lambda text: "# " + text,
        lambda text: "sep=,\n" + text,
        lambda text: "#" + text,
        header(str.upper),
        header(lambda names: names.replace("id", "Node ID").replace("label", " Class ")),
        lines(lambda line: line + ",,"),
        lines(lambda line: "," + line),
        lines(lambda line: '"' + line.replace(",", '","') + '"'),
        lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
        lambda text: "".join(
            f"{at - 1 if at else ''},{line}\n" for at, line in enumerate(text.splitlines())
        ),
    ],
)
def test_tables_as_people_save_them(resave):
    assert by_id(load(resave(NODES), resave(EDGES))) == EXPECTED


@pytest.mark.parametrize("nodes", ["a 0 1 x\nb 1 1 y\nc 1 0 x\n", "a x 0 1\nb y 1 1\nc x 1 0\n"])
def test_without_a_header_the_label_is_the_column_that_can_be_one(nodes):
    assert by_id(load(nodes, "a b\nc b")) == {
        "a": ("x", [0, 1], {"b"}),
        "b": ("y", [1, 1], {"a", "c"}),
        "c": ("x", [1, 0], {"b"}),
    }


def test_gzip_parquet_and_frames():
    load()
    with gzip.open("edges.csv.gz", "wt", encoding="utf-8") as file:
        file.write(EDGES)
    frame = pd.read_csv("nodes.csv", dtype={"id": str}, keep_default_na=False)
    frame.set_index("id").to_parquet("nodes.parquet")
    for nodes in ("nodes.parquet", frame, frame.set_index("id").rename_axis(None), frame[::-1]):
        assert by_id(jgnnmi.load_tables("edges.csv.gz", nodes)) == EXPECTED


def test_loading_says_what_it_changed(capsys):
    nodes = "id,label,user_id,bio,x\n" + "".join(
        f'{n},{n % 2 or ""},{n + 50},"hi, {n}",1\n' for n in range(4)
    )
    load(nodes, "to,from,weight\n0,1,2\n1,0,2\n1,0,1\n2,2,1\n2,3,1")
    assert main(["describe", "--json", "--nodes=nodes.csv", "--edges=edges.csv"]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["features"] == 1
    for words in (
        "left out user_id, bio",
        "ignored (weight)",
        "1 edges were given in one",
        "1 loops",
        "1 repeated",
        "2 nodes have no label",
    ):
        assert words in printed.err


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"edges": EDGES + "\n7,8"}, "edges.csv, row 6: nodes.csv has no node '8'"),
        ({"edges": EDGES + "7,zoë"}, "no node 'zoë'; it has 'Zoë'"),
        ({"edges": EDGES + "7"}, "edges.csv, row 5: 1 of 2 cells"),
        ({"edges": EDGES + "7,NA,Zoë"}, "edges.csv, row 5: more than the 2 cells"),
        ({"edges": "8,7\n7,NA"}, "row 1: .* no node '8'"),
        ({"edges": "My edges\n007,7\n7,NA"}, "row 1: .*if it is a title"),
        ({"edges": "a,b,c\n7,NA,007"}, "source and target; its columns are a, b, c"),
        ({"edges": "7,Zoë\n" + EDGES}, "'7, Zoë' stands above the header"),
        ({"nodes": "8,tea,1,Köln\n" + NODES}, "'8, tea, 1, Köln' stands above the header"),
        ({"edges": ""}, "edges.csv is empty"),
        ({"edges": "4 2\n7 NA\n007 7"}, "begins with 4 2, the numbers of nodes and edges"),
        ({"nodes": NODES + "\n7,tea,1,Paris"}, "nodes.csv, row 7: the id '7' is already in row 3"),
        ({"nodes": NODES + ",tea,1,Paris"}, "row 6: the id, in id, is empty"),
        ({"nodes": NODES.replace("20", "twenty")}, "row 3: age is 'twenty'"),
        ({"nodes": NODES.replace("20", "inf")}, "row 3: age is 'inf'"),
        ({"nodes": NODES.replace("20", "1e99")}, "row 3: age is '1e99'"),
        ({"nodes": NODES.replace("20", "20%")}, "row 3: age is '20%'"),
        ({"nodes": NODES.replace("20", '"1,234"')}, "'1,234', whose mark may be"),
        ({"nodes": NODES.replace("tea,20", "20")}, "row 3: 3 of 4 cells"),
        ({"nodes": NODES.replace("7,tea", '"7,tea')}, "a quote is never closed"),
        (
            {"nodes": NODES.replace("label", "kind")},
            "or label_column; its columns are id, kind, age, city",
        ),
        ({"nodes": NODES.replace("id,", "who,")}, "id_column; its columns are who, label"),
        ({"nodes": NODES.replace("age", "node")}, "give id_column"),
        ({"nodes": "1,0,1,1\n2,1,0,1\n", "edges": "1,2"}, "label_column; it has no header"),
        ({"nodes": NODES + "Total,,18.75,"}, "row 6: 'Total' has no edge, and looks like a row of"),
        ({"nodes": "id,y,x\n1,a,1\n2,b,1\nYhteensä,,2", "edges": "1,2"}, "row 4: .* row of totals"),
        ({"nodes": NODES + "id,label,age,city"}, "row 6: the header is repeated"),
        ({"nodes": "id;y;x\n1;a;1.501\n2;b;2", "edges": "1,2"}, "'1.501', whose mark may be"),
        ({"nodes": "id y x\n1 a 1.500\n2 b 2", "edges": "1,2"}, "'1.500', whose mark may be"),
        ({"nodes": NODES.replace("Köln", '"Köln')}, "row 2: a quote runs on over the next rows"),
        ({"nodes": NODES.replace("Köln", '"K\nö"').replace("tea,20", "20")}, "row 3: 3 of 4 cells"),
        ({"nodes": "Id,Label,class\n1,A,0\n2,B,0\n3,C,1\n4,D,1"}, "Label has 4 values"),
        ({"nodes": "id,x,y,category\n1,0,0,a\n2,0,1,b"}, "or label_column"),
        ({"nodes": ",user,label\n0,1,a\n1,0,b"}, "give id_column"),
        ({"nodes": "0,1,2\n7,a,1.5\nNA,b,2"}, "give id_column; its columns are 0, 1, 2"),
        ({"edges": "na,zoë\n007,7"}, "row 1: .* no node 'na'"),
        ({"edges": "0,007,7\n1,NA,Zoë\n2,7,NA"}, "source and target; it has no header"),
        ({"nodes": NODES.encode("cp1252")}, "not UTF-8"),
        ({"nodes": NODES.encode("utf-16-le")}, "not UTF-8"),
        ({"nodes": "id,label\n7,a\n007,b\nNA,a\nZoë,b"}, "ask for degree_features"),
        ({"features": pd.DataFrame({"v": [[1, [2]]] * 4})}, "row 1: v must hold lists of numbers"),
        ({"label_column": "class"}, "'class', which names 0 columns"),
        ({"ignore_columns": "town"}, "no column is named 'town'"),
    ],
)
def test_a_fault_is_named_with_its_file_row_and_value(files, message):
    with pytest.raises(InputError, match=message):
        load(**files)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"nodes": NODES + "% off,tea,1,Köln"}, "skipped 1 lines .* '% off"),
        ({"nodes": NODES.replace("Köln", '"K\nö"')}, "a cell runs over several lines in 2 rows"),
        ({"edges": "source,target"}, "has no edge"),
    ],
)
def test_what_is_unusual_and_has_one_reading_warns(files, message):
    with pytest.warns(UserWarning, match=message):
        load(**files)


def test_a_cell_may_hold_other_separators_and_lines_like_comments():
    nodes = NODES.replace("Köln", '"K;\n# ö"').replace("Paris", "P;x").replace("age", "age_index")
    graph = load(nodes)
    assert by_id(graph) == EXPECTED
    assert graph.feature_names == ("age_index", "city=K;\n# ö", "city=P;x")


def test_a_column_that_counts_the_rows_is_no_feature():
    nodes = pd.DataFrame({"X": range(1, 31), "id": range(50, 80), "y": [0, 1] * 15, "age": 1})
    assert jgnnmi.load_tables([(50, 51)], nodes.set_index("id", drop=False)).feature_names == (
        "age",
    )


def test_features_follow_their_ids_wherever_those_stand():
    frame = pd.DataFrame({"f": [0.5, 1.5, 2.5], "user_id": [2, 0, 1]})
    frame.to_csv("indexed.csv")
    frame.to_csv("last.csv", index=False)
    pd.DataFrame([[1.5], [2.5], [0.5]]).to_csv("numbered.csv")
    unnamed = pd.DataFrame(frame[["f"]].to_numpy(), index=[2, 0, 1])
    for features in (frame, unnamed, "indexed.csv", "last.csv", "numbered.csv"):
        graph = load("id,label\n0,a\n1,b\n2,a", "1,2", features)
        assert graph.features.tolist() == [[1.5], [2.5], [0.5]]
    with pytest.raises(InputError, match="give feature_order"):
        load("id,label\n1,a\n0,b\n2,a", "1,2", "numbered.csv")
    with pytest.raises(InputError, match="rank may be the ids"):
        load("id,label\n0,a\n1,b\n2,a", "1,2", frame.rename(columns={"user_id": "rank"}))


def test_columns_can_be_named_ignored_and_made_categorical():
    nodes = NODES.replace("id,label", "who,kind")
    graph = load(
        nodes,
        id_column="WHO",
        label_column="kind",
        ignore_columns="city",
        categorical_columns="age",
    )
    assert graph.feature_names == ("age=-3.25", "age=0.5", "age=1.5", "age=20")


def test_each_kind_of_features_file(tmp_path):
    bare, matrix = "id,label\n2,a\n0,b\n1,a\n", np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]], "f4")
    np.save("x.npy", matrix)
    scipy.sparse.save_npz("x.npz", scipy.sparse.coo_array(matrix))
    np.savetxt("x.txt", matrix)
    (tmp_path / "x.json").write_text('{"2": [1], "0": [2, 0, 2]}')
    pd.DataFrame(matrix).iloc[[1, 2, 0]].to_csv("x.csv")
    for file in ("x.npy", "x.npz", "x.txt", "x.json", "x.csv"):
        assert (
            dense(load(bare, "0,1", file, feature_order="id").features).tolist()
            == matrix[[2, 0, 1]].tolist()
        )
    assert load(bare, "0,1", "x.npy", feature_order="table").features.tolist() == matrix.tolist()
    with pytest.raises(InputError, match="give feature_order"):
        load(bare, "0,1", "x.npy")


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
        load(features=name)


def test_degree_features_warn_and_allow_no_guarantee(small, tmp_path):
    nodes = pd.DataFrame({"label": small.labels})
    with pytest.warns(UserWarning, match="degree features expose the edges"):
        graph = jgnnmi.load_tables(small.edges, nodes, config=TableConfig(degree_features=True))
    np.testing.assert_allclose(graph.features[:, 0], np.log1p(small.adjacency.sum(axis=1)), 1e-6)
    with pytest.raises(InputError, match="no epsilon of gap_edp would hold"):
        jgnnmi.train(dataclasses.replace(graph, name="copy"), out=tmp_path / "out")


def test_the_saved_flags_load_the_tables_again(small, tmp_path):
    pd.DataFrame(dense(small.features)).assign(kind=small.labels).to_csv("nodes.csv")
    np.savetxt("edges.txt", small.edges, "%d")
    graph = jgnnmi.load_tables("edges.txt", "nodes.csv", config=TableConfig(label_column="kind"))
    first = quick_study(graph, "first")
    assert main(["study", "--flagfile=first/run.flags", "--out=second"]) == 0
    assert jgnnmi.load_results("second").summary.equals(first.summary)


@pytest.mark.parametrize(
    ("flags", "figures"),
    [
        ("--dataset={}/chameleon_filtered/chameleon_filtered.npz", [890, 8854, 5, 2325, 0.2441]),
        ("--dataset=chameleon_filtered", [890, 8854, 5, 2325, 0.2441]),
        ("--dataset={}/amazon_computers", [13752, 245861, 10, 767, 0.8017]),
        (
            "--dataset={}/facebook100/Amherst41.mat --min_class_size=100",
            [1934, 79835, 6, 100, 0.6213],
        ),
        (
            "--edges={0}/cora_linqs/cora.cites --nodes={0}/cora_linqs/cora.content",
            [2708, 5278, 7, 1433, 0.8252],
        ),
        (
            "--edges={0}/{1}_edges.csv --nodes={0}/{1}_target.csv --features={0}/{1}.json "
            "--label_column=page_type",
            [22470, 170823, 4, 4714, 0.8834],
        ),
    ],
)
def test_the_real_sets_by_path_and_as_tables(data_dir, capsys, flags, figures):
    flags = [flag.format(data_dir, "facebook_page_page/facebook") for flag in flags.split()]
    assert main(["describe", "--json", *flags]) == 0
    row = json.loads(capsys.readouterr().out)
    found = [row[name] for name in ("nodes", "edges", "classes", "features", "homophily")]
    assert found == pytest.approx(figures, abs=5e-5)


def test_the_rule_of_a_markdown_table_is_no_node():
    nodes = "| id | label | city |\n| --- | :--- | --- |\n| a | x | K |\n| b | y | K |"
    assert list(load(nodes, "a,b").ids) == ["a", "b"]
