"""A user's own tables: read as they were meant, or refused with the cause."""

import json

import numpy as np
import pandas as pd
import pytest
from data.samples import EDGES_TEXT, NODES_TEXT, PLAIN_NODES, label_names, load_plain, load_text
from helpers import dense, quick_study

import jgnnmi
from jgnnmi import InputError, TableConfig
from jgnnmi.cli.main import main

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


def test_loading_says_what_it_changed(capsys):
    nodes = "id,label,user_id,bio,x\n" + "".join(
        f'{n},{n % 2 or ""},{n + 50},"hi, {n}",1\n' for n in range(4)
    )
    load_text(nodes, "to,from,weight\n0,1,2\n1,0,2\n1,0,1\n2,2,1\n2,3,1")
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
        ({"edges": EDGES_TEXT + "\n7,8"}, "edges.csv, row 6: nodes.csv has no node '8'"),
        ({"edges": EDGES_TEXT + "7,zoë"}, "no node 'zoë'; it has 'Zoë'"),
        ({"edges": EDGES_TEXT + "7"}, "edges.csv, row 5: 1 of 2 cells"),
        ({"edges": EDGES_TEXT + "7,NA,Zoë"}, "edges.csv, row 5: more than the 2 cells"),
        ({"edges": "8,7\n7,NA"}, "row 1: .* no node '8'"),
        ({"edges": "My edges\n007,7\n7,NA"}, "row 1: .*if it is a title"),
        ({"edges": "a,b,c\n7,NA,007"}, "source and target; its columns are a, b, c"),
        ({"edges": "7,Zoë\n" + EDGES_TEXT}, "'7, Zoë' stands above the header"),
        ({"nodes": "8,tea,1,Köln\n" + NODES_TEXT}, "'8, tea, 1, Köln' stands above the header"),
        ({"edges": ""}, "edges.csv is empty"),
        ({"edges": "4 2\n7 NA\n007 7"}, "begins with 4 2, the numbers of nodes and edges"),
        (
            {"nodes": NODES_TEXT + "\n7,tea,1,Paris"},
            "nodes.csv, row 7: the id '7' is already in row 3",
        ),
        ({"nodes": NODES_TEXT + ",tea,1,Paris"}, "row 6: the id, in id, is empty"),
        ({"nodes": NODES_TEXT.replace("20", "twenty")}, "row 3: age is 'twenty'"),
        ({"nodes": NODES_TEXT.replace("20", "inf")}, "row 3: age is 'inf'"),
        ({"nodes": NODES_TEXT.replace("20", "1e99")}, "row 3: age is '1e99'"),
        ({"nodes": NODES_TEXT.replace("20", "20%")}, "row 3: age is '20%'"),
        ({"nodes": NODES_TEXT.replace("20", '"1,234"')}, "'1,234', whose mark may be"),
        ({"nodes": NODES_TEXT.replace("tea,20", "20")}, "row 3: 3 of 4 cells"),
        ({"nodes": NODES_TEXT.replace("7,tea", '"7,tea')}, "a quote is never closed"),
        (
            {"nodes": NODES_TEXT.replace("label", "kind")},
            "or label_column; its columns are id, kind, age, city",
        ),
        ({"nodes": NODES_TEXT.replace("id,", "who,")}, "id_column; its columns are who, label"),
        ({"nodes": NODES_TEXT.replace("age", "node")}, "give id_column"),
        ({"nodes": "1,0,1,1\n2,1,0,1\n", "edges": "1,2"}, "label_column; it has no header"),
        (
            {"nodes": NODES_TEXT + "Total,,18.75,"},
            "row 6: 'Total' has no edge, and looks like a row of",
        ),
        ({"nodes": "id,y,x\n1,a,1\n2,b,1\nYhteensä,,2", "edges": "1,2"}, "row 4: .* row of totals"),
        ({"nodes": NODES_TEXT + "id,label,age,city"}, "row 6: the header is repeated"),
        ({"nodes": "id;y;x\n1;a;1.501\n2;b;2", "edges": "1,2"}, "'1.501', whose mark may be"),
        ({"nodes": "id y x\n1 a 1.500\n2 b 2", "edges": "1,2"}, "'1.500', whose mark may be"),
        (
            {"nodes": NODES_TEXT.replace("Köln", '"Köln')},
            "row 2: a quote runs on over the next rows",
        ),
        (
            {"nodes": NODES_TEXT.replace("Köln", '"K\nö"').replace("tea,20", "20")},
            "row 3: 3 of 4 cells",
        ),
        ({"nodes": "Id,Label,class\n1,A,0\n2,B,0\n3,C,1\n4,D,1"}, "Label has 4 values"),
        ({"nodes": "id,x,y,category\n1,0,0,a\n2,0,1,b"}, "or label_column"),
        ({"nodes": ",user,label\n0,1,a\n1,0,b"}, "give id_column"),
        ({"nodes": "0,1,2\n7,a,1.5\nNA,b,2"}, "give id_column; its columns are 0, 1, 2"),
        ({"edges": "na,zoë\n007,7"}, "row 1: .* no node 'na'"),
        ({"edges": "0,007,7\n1,NA,Zoë\n2,7,NA"}, "source and target; it has no header"),
        ({"nodes": NODES_TEXT.encode("cp1252")}, "not UTF-8"),
        ({"nodes": NODES_TEXT.encode("utf-16-le")}, "not UTF-8"),
        ({"nodes": "id,label\n7,a\n007,b\nNA,a\nZoë,b"}, "ask for degree_features"),
        ({"features": pd.DataFrame({"v": [[1, [2]]] * 4})}, "row 1: v must hold lists of numbers"),
        ({"label_column": "class"}, "'class', which names 0 columns"),
        ({"ignore_columns": "town"}, "no column is named 'town'"),
    ],
)
def test_a_fault_is_named_with_its_file_row_and_value(files, message):
    with pytest.raises(InputError, match=message):
        load_text(**files)


def test_columns_can_be_named_ignored_and_made_categorical():
    nodes = NODES_TEXT.replace("id,label", "who,kind")
    graph = load_text(
        nodes,
        id_column="WHO",
        label_column="kind",
        ignore_columns="city",
        categorical_columns="age",
    )
    assert graph.feature_names == ("age=-3.25", "age=0.5", "age=1.5", "age=20")


def test_the_saved_flags_load_the_tables_again(small, tmp_path):
    pd.DataFrame(dense(small.features)).assign(kind=small.labels).to_csv("nodes.csv")
    np.savetxt("edges.txt", small.edges, "%d")
    graph = jgnnmi.load_tables("edges.txt", "nodes.csv", config=TableConfig(label_column="kind"))
    first = quick_study(graph, "first", models="mlp", attacks="loss", splits=1, epochs=2)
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


def test_the_german_credit_data(data_dir, capsys):
    files = [f"--nodes={data_dir}/german/german.csv", f"--edges={data_dir}/german/german_edges.txt"]
    assert main(["describe", "--json", *files, "--row_ids=0", "--label_column=GoodCustomer"]) == 0
    row = json.loads(capsys.readouterr().out)
    assert [row[n] for n in ("nodes", "edges", "classes", "unlabelled")] == [1000, 21742, 2, 0]


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("names", ["Revenue, EUR,Cost, EUR", ("Revenue, EUR", "Cost, EUR")])
def test_a_name_may_hold_a_comma(separator, names):
    more = {"Revenue, EUR": [1, 2, 1, 2], "Revenue": 7, "Cost, EUR": [3, 3, 4, 4]}
    nodes = PLAIN_NODES.assign(label=["a", "b", "Other, n.e.c.", "a"], **more)
    graph = load_plain(
        nodes.to_csv(index=False, sep=separator), ignore_columns=names, no_label="Other, n.e.c."
    )
    assert (graph.feature_names, label_names(graph)) == (("age", "Revenue"), ["a", "b", None, "a"])
    recorded = ",".join(graph._flags["ignore_columns"])
    assert load_plain(nodes, ignore_columns=recorded).feature_names == ("age", "Revenue")
