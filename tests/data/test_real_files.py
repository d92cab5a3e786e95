"""The files that other programs save give the graph, the members or the outputs that were meant."""

import datetime
import io
import json
import tracemalloc
import zipfile
from pathlib import Path

import networkx
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from helpers import dense

import jgnnmi
from jgnnmi import InputError, TableConfig
from jgnnmi.cli.main import main
from jgnnmi.data.tables import workbooks
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.members import member_mask
from jgnnmi.data.tables.outputs import as_logits
from jgnnmi.data.tables.own_tables import Wanted, read_tables
from jgnnmi.data.text import read_text

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")

NODES = pd.DataFrame(
    {"id": [10, 100000, 12, 13], "label": ["thé", "b", "thé", "b"], "age": [1.5, 20, -3, 4]}
)
EDGES = pd.DataFrame({"source": [10, 12, 13], "target": [100000, 10, 12], "weight": [4, 0.5, 2]})


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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


def test_a_workbook_and_graphml(capsys):
    networkx.write_graphml(as_networkx(), "both.graphml")
    for name in (write_workbook(), "both.graphml"):
        assert_as_meant(jgnnmi.load(name))
        assert main(["describe", f"--dataset={name}", "--label_column=label", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["edges"] == 3


@pytest.mark.parametrize(("encoding", "separator"), [("cp1252", ";"), ("utf-16", "\t")])
def test_another_encoding_is_named_by_its_flag(encoding, separator):
    nodes = written(NODES.to_csv(index=False, sep=separator), encoding=encoding)
    with pytest.raises(InputError, match="--encoding=cp1252 or utf-16"):
        load(nodes)
    assert_as_meant(load(nodes, encoding=encoding))
    with pytest.raises(InputError, match="one such as cp1252"):
        load(nodes, encoding="rot13")


@pytest.mark.parametrize(
    "nodes",
    [
        '"id" "label" "age"\n"1" 10 "thé" 1.5\n"2" 100000 "b" 20\n"5" 12 "thé" -3\n"7" 13 "b" 4\n',
        '"label" "age"\n"10" "thé" 1.5\n"100000" "b" 20\n"12" "thé" -3\n"13" "b" 4\n',
        "id\tlabel\tage\n1\t10\tthé\t1.5\n2\t100000\tb\t20\n3\t12\tthé\t-3\n4\t13\tb\t4\n",
        NODES.set_axis(["personId:ID(Person)", ":LABEL", "age:float"], axis=1).to_csv(index=False),
        NODES.set_axis(["~id", "~label", "age:Double"], axis=1).to_csv(index=False),
    ],
)
def test_node_tables_of_r_and_neo4j(nodes):
    assert_as_meant(load(written(nodes)))


@pytest.mark.parametrize(
    "write",
    [
        lambda name: written("~id,~from,~to,~label\n1,10,100000,K\n2,12,10,K\n3,13,12,K", name),
        lambda name: written("~to,~from,weight:Double\n100000,10,4\n10,12,.5\n12,13,2", name),
        lambda name: networkx.write_edgelist(as_networkx(), name),
        lambda name: networkx.write_edgelist(
            networkx.DiGraph(EDGES.iloc[:, :2].values.tolist()), name
        ),
        lambda name: np.savetxt(name, EDGES),
        lambda name: EDGES.astype(float).to_csv(name, index=False),
        lambda name: written('"from" "to"\n"1" 10 1e+05\n"2" 12 10\n"3" 13 12', name),
        lambda name: written(":START_ID(P),:END_ID(P),:TYPE\n10,100000,K\n12,10,K\n13,12,K", name),
    ],
)
def test_edge_lists_of_other_programs(write):
    write("edges.txt")
    graph = load(edges="edges.txt", directed=True)
    assert_as_meant(graph)
    assert graph.arcs.pairs.tolist() == [[0, 1], [2, 0], [3, 2]]
    assert graph.arcs.weights is None or graph.arcs.weights.tolist() == [4, 0.5, 2]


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


def test_edges_as_a_plain_numpy_array():
    np.save("edges.npy", EDGES[["source", "target"]].to_numpy())
    assert_as_meant(load(edges="edges.npy"))


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        (
            "n.xls",
            lambda n: Path(n).write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\0"),
            ".xls, .* not read",
        ),
        ("n.zip", NODES.to_csv, ".zip, .* not read"),
        ("n.pkl", NODES.to_pickle, "pickles .* not read"),
        ("n.csv", NODES.to_parquet, "must end in .*parquet"),
        ("n.json", NODES.to_json, r"\.json files are not read"),
    ],
)
@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_a_format_that_is_not_read_is_refused(name, write, message, encoding):
    write(name)
    with pytest.raises(InputError, match=message):
        load(name, encoding=encoding)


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


def test_every_cell_of_a_merged_range_has_its_value():
    book = openpyxl.Workbook()
    rows = [["Our customers"], ["id", "label", "age", "debt"], [10, "a", 1, 2], [100000, None, 3]]
    for row in [*rows, [12, "b", 5, 6], [13, None, 7]]:
        book.active.append(row)
    for cells in ("A1:D1", "B3:B4", "B5:B6", "C4:D4", "D5:D6"):
        book.active.merge_cells(cells)
    book.save("nodes.xlsx")
    graph = load("nodes.xlsx")
    assert graph.labels.tolist() == [0, 0, 1, 1]
    assert graph.features.tolist() == [[1, 2], [3, 3], [5, 6], [7, 6]]


def test_a_workbooks_row_may_end_in_empty_cells():
    book = openpyxl.Workbook()
    for row in [["id", "age", "label"], [10, 1, "a"], [100000, 2], [12, 3, "b"], [13, 4]]:
        book.active.append(row)
    book.save("nodes.xlsx")
    assert load("nodes.xlsx").labels.tolist() == [0, -1, 1, -1]


def test_a_sheets_cells_are_not_split_or_taken_for_quotes():
    book = openpyxl.Workbook()
    ids = ["a;1", 'b;"2', "c;3", "d;4"]
    for row in [
        ["# exported"],
        ["id", "label", "a;ge"],
        *zip(ids, "abab", [1, 2, 3, "#REF!"], strict=True),
    ]:
        book.active.append(row)
    book.save("nodes.xlsx")
    graph = load("nodes.xlsx", [ids[:2]])
    assert (graph.ids.tolist(), graph.feature_names) == (ids, ("a;ge", "a;ge=(missing)"))
    pd.DataFrame(ids[1:]).to_excel("members.xlsx", index=False, header=False)
    assert member_mask(graph, "members.xlsx").tolist() == [False, True, True, True]


def test_of_several_sheets_the_right_one_must_be_named():
    with pd.ExcelWriter("book.xlsx") as book:
        NODES.assign(age=0).to_excel(book, sheet_name="Old", index=False)
        NODES.to_excel(book, sheet_name="People", index=False)
        EDGES.to_excel(book, sheet_name="Links", index=False)
    with pytest.raises(InputError, match=r"but Old, People, Links.* --sheets=nodes:NAME"):
        load("book.xlsx")
    assert_as_meant(load("book.xlsx", "book.xlsx", sheets="nodes:people,edges:Links"))
    with pytest.raises(InputError, match="no sheet named New"):
        load("book.xlsx", sheets="nodes:New")
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame().to_excel(book, sheet_name="Empty")
        pd.DataFrame(["Our customers"]).to_excel(book, sheet_name="Read me", index=False)
        NODES.to_excel(book, sheet_name="People", index=False)
    assert_as_meant(load("book.xlsx"))


@pytest.mark.parametrize("name", ["nodes.csv", "nodes.csv.gz"])
def test_reading_text_reserves_memory_for_the_file_alone(name, monkeypatch):
    NODES.to_csv(name)
    monkeypatch.setattr("jgnnmi.data.text.host_memory", lambda: 12 * 10**9)
    tracemalloc.start()
    try:
        assert "thé" in read_text(Path(name))
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()
    monkeypatch.setattr("jgnnmi.data.text.host_memory", lambda: 12 * 70)
    NODES.iloc[[0] * 20].to_csv(name)
    with pytest.raises(InputError, match="too much for the memory"):
        read_text(Path(name))


def test_matrix_market():
    scipy.io.mmwrite("a.mtx", load().adjacency, symmetry="symmetric")
    scipy.io.mmwrite("x.mtx", scipy.sparse.coo_array(NODES[["age"]].to_numpy()))
    assert_as_meant(jgnnmi.load_tables("a.mtx", NODES[["id", "label"]], "x.mtx"))
    from_one = load(NODES.assign(id=[2, 1, 3, 4]), "a.mtx", feature_order="id")
    assert from_one.edges.tolist() == [[0, 1], [1, 2], [2, 3]]
    with pytest.raises(InputError, match="give feature_order"):
        load(NODES.assign(id=[1, 0, 2, 3]), "a.mtx")


def test_a_filtered_frames_index_is_named_as_a_doubt():
    with pytest.raises(InputError, match="rises as pandas' index does"):
        load(NODES.assign(id=range(4)), written("0,2,3\n2,1,3"))
    assert len(load(NODES.assign(id=range(4)), written("0,2,1\n2,3,1")).edges) == 2


@pytest.mark.parametrize("gap", ["", "NA", "NaN", "#DIV/0!", "null"])
def test_a_missing_number_is_filled_and_marked(gap):
    with pytest.warns(UserWarning, match="1 numbers are missing in age"):
        graph = load(written(NODES.to_csv(index=False).replace("20.0", gap)))
    assert graph.feature_names == ("age", "age=(missing)")
    assert graph.features.tolist() == [[1.5, 0], [0, 1], [-3, 0], [4, 0]]


def test_no_row_decides_whether_a_declared_column_is_marked():
    schema = {"classes": ["thé", "b"], "ranges": {"age": [0, 99]}}
    for nodes in (NODES, NODES.assign(age=[1, None, 2, 3])):
        assert load(nodes, schema=schema).feature_names == ("age",)
        marked = load(nodes, schema=schema | {"missing": ["age"]})
        assert (marked.feature_names, marked.inferred) == (("age", "age=(missing)"), ())
    assert load(nodes).inferred


def test_attributes_that_only_some_nodes_have():
    graph = networkx.path_graph(3)
    networkx.set_node_attributes(
        graph, {0: {"y": 0, "age": 7}, 1: {"y": 1, "at": [1, 2]}, 2: {"age": 8}}
    )
    read = jgnnmi.from_networkx(graph)
    assert read.labels.tolist() == [0, 1, -1]
    assert read.feature_names == ("age", "at[0]", "at[1]", "age=(missing)", "at=(missing)")
    assert read.features.tolist() == [[7, 0, 0, 0, 1], [0, 1, 2, 1, 0], [8, 0, 0, 0, 1]]


DAYS = pd.to_datetime(["2024-01-13", "2024-02-01", "2024-02-01", "1999-12-05"])
SERIALS = [45304, 45323, 45323, 36499]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d",
        "%d.%m.%Y",
        "%d/%m/%Y",
        "%m/%d/%y",
        "%Y/%m/%d",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%Y-%m-%dT00:00:00Z",
        "%a, %d %b %Y 00:00",
    ],
)
def test_dates_in_any_spelling_are_a_spreadsheets_serial_numbers(spelling):
    graph = load(written(NODES.assign(age=DAYS.strftime(spelling)).to_csv(index=False)))
    assert graph.features[:, 0].tolist() == SERIALS


def test_dates_of_frames_and_workbooks_and_dates_in_doubt():
    NODES.assign(age=DAYS).to_excel("nodes.xlsx", index=False)
    for nodes in (
        "nodes.xlsx",
        NODES.assign(age=DAYS),
        NODES.assign(age=DAYS.date),
        NODES.assign(age=SERIALS),
    ):
        assert load(nodes).features[:, 0].tolist() == SERIALS
    unclear = NODES.assign(day=["01/02/2024", "03/04/2024", "05/06/2024", ""])
    with pytest.raises(InputError, match=r"'01/02/2024', whose order is not clear.* dmy or mdy"):
        load(unclear)
    assert [load(unclear, date_order=o).features[0, 1] for o in ("dmy", "mdy")] == [45323, 45293]
    with pytest.raises(InputError, match="row 2: day is '01/13/2024', which is no date like the"):
        load(NODES.assign(day=["13/01/2024", "01/13/2024"] * 2))
    with pytest.raises(InputError, match="name the column in ignore_columns"):
        load(NODES.assign(version=["1.2.10", "1.2.11", "2.0.10", "3.1.12"]))
    assert datetime.date(1899, 12, 30) + datetime.timedelta(SERIALS[0]) == DAYS[0].date()


def test_dates_in_digits_alone_are_read_only_on_request():
    nodes = NODES.assign(age=DAYS.strftime("%Y%m%d").astype(int))
    with pytest.raises(InputError, match="may be a date or a number; give --date_order=ymd"):
        load(nodes)
    assert load(nodes, numeric_columns="age").features.min() > 1e7
    assert load(nodes, date_order="ymd").features[:, 0].tolist() == SERIALS
    with pytest.raises(InputError, match="row 4: age is '19991299', which is no date"):
        load(nodes.replace(19991205, 19991299), date_order="ymd")


def test_dates_are_declared_by_a_range_and_their_order():
    nodes = NODES.assign(age=DAYS.strftime("%d/%m/%Y"))
    schema = {"classes": ["thé", "b"], "ranges": {"age": [36000, 46000]}}
    assert load(nodes, schema=schema, date_order="dmy").inferred == ()
    assert load(nodes, schema=schema).inferred and load(nodes, date_order="dmy").inferred[1:]


def test_labels_match_in_any_unicode_form():
    assert_as_meant(load(NODES.assign(label=["the\u0301", "b", "thé", "b"])))


def test_ids_and_categories_match_in_any_unicode_form():
    nodes = NODES.assign(id=["é", "b", "c", "d"], city=["Ko\u0308ln", "Köln", "Oslo", "Oslo"])
    graph = load(nodes, written("source,target\ne\u0301,b"))
    assert graph.edges.tolist() == [[0, 1]]
    assert graph.feature_names == ("age", "city=Köln", "city=Oslo")
    assert member_mask(graph, written("id\ne\u0301")).tolist() == [True, False, False, False]
    old = read_tables(EDGES[:0], nodes, None, TableConfig(), Wanted(first_format=True))
    assert len(old.feature_names) == 4


@pytest.mark.parametrize(
    ("weight", "cause"), [("", "the weight is missing"), ("x", "weight is 'x'")]
)
def test_weights_that_cannot_be_read_are_named(weight, cause):
    edges = written(EDGES.to_csv(index=False).replace("0.5", weight))
    with pytest.raises(InputError, match=f"row 3: {cause}.* --edge_weights=ignore"):
        load(edges=edges)
    assert_as_meant(graph := load(edges=edges, edge_weights="ignore"))
    assert graph.arcs is None


def test_published_layouts_with_indices_or_without_features(tmp_path):
    written("node_id\tfeature\tlabel\n1\t5,2,4\t1\n0\t3\t0", "out1_node_feature_label.txt")
    written("node_id\tnode_id\n0\t1", "out1_graph_edges.txt")
    assert dense(jgnnmi.load(tmp_path).features).tolist() == [
        [0, 0, 0, 1, 0, 0],
        [0, 0, 1, 0, 1, 1],
    ]
    matrix = load().adjacency
    parts = {
        f"adj_{name}": getattr(matrix, name) for name in ("data", "indices", "indptr", "shape")
    }
    np.savez("bare.npz", labels=[0, 1, 0, 1], **parts)
    with pytest.warns(UserWarning, match="has no features"):
        assert (dense(jgnnmi.load("bare.npz").features) == np.eye(4)).all()


@pytest.mark.parametrize(
    "text",
    [
        '"","x"\n"1",1e+05\n"2",13\n',
        '"x"\n"1" 100000\n"2" 13\n',
        ",0\n0,100000\n1,13\n",
        ",id\n1,100000\n3,13\n",
        "0,100000\n1,13\n",
        ",id,label,age\n1,100000,b,20\n3,13,b,4\n",
        "id;member\n10;0\n100000;1\n12;0\n13;1\n",
        ",0\n10,False\n100000,True\n12,False\n13,True\n",
        "id,is_member\n10,N\n100000,Y\n13,y\n",
        "id,set\n10,test\n100000,Train\n13,train\n",
        "id,split\n10,test\n100000,train\n12,val\n13,train\n",
    ],
)
def test_members_as_r_and_pandas_save_them(text):
    assert member_mask(load(), written(text)).tolist() == [False, True, False, True]


def test_members_as_arrays_and_in_doubt():
    for array in ([100000, 13], ["100000", "13"], [False, True, False, True], [[1e5], [13.0]]):
        np.save("members.npy", array)
        assert member_mask(load(), "members.npy").tolist() == [False, True, False, True]
    for text in (
        "id,used\n10,0\n12,1\n13,1",
        "10,12\n13,100000",
        "10,0\n12,1\n13,1",
        "id,member\n10,ja\n12,nein",
        "id,group\n10,in\n12,out",
        "id,set\n10,train\n12,holdout",
    ):
        with pytest.raises(InputError, match=r"marks the members|one node id a line"):
            member_mask(load(), written(text))


LOGITS = pd.DataFrame({"b": [-1.5, 2, 0.25, 3], "thé": [1.5, -2.5, 1, 0.5]})


@pytest.mark.parametrize(
    "write",
    [
        lambda table: table[["id", "b", "thé"]].to_csv(),
        lambda table: table.to_csv(index=False),
        lambda table: table.to_csv(index=False, header=False),
        lambda table: table[["thé", "b", "id"]].to_csv(sep="\t"),
        lambda table: table.assign(prediction="b").to_csv(index=False),
        lambda table: table.sort_index().set_axis(range(1, 5))[["b", "thé"]].to_csv(),
    ],
)
def test_logits_with_an_index_and_an_id_anywhere(write):
    table = LOGITS.assign(id=NODES["id"]).iloc[[2, 0, 3, 1]]
    np.testing.assert_array_equal(as_logits(load(), written(write(table)), "")[0], LOGITS)


def test_outputs_in_a_workbook_or_another_encoding():
    LOGITS.to_excel("logits.xlsx", index=False)
    for given in ("logits.xlsx", written(LOGITS.to_csv(), encoding="cp1252")):
        np.testing.assert_array_equal(
            as_logits(load(), given, "", Order(encoding="cp1252"))[0], LOGITS
        )


def test_a_workbook_past_the_limits_is_refused(monkeypatch):
    book = openpyxl.Workbook()
    book.active.cell(1500, 16384, 1)
    book.save("wide.xlsx")
    with pytest.raises(InputError, match="over the limits of 20,000,000 cells"):
        load("wide.xlsx")
    monkeypatch.setattr(workbooks, "_LARGEST_WORKBOOK", 5000)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        load(write_workbook())


def mutated(content, rng):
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
            new.writestr(name, mutated(old.read(name), rng) if name == changed else old.read(name))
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
    for _ in range(60):
        file.write_bytes((mutated_workbook if kind == "xlsx" else mutated)(content, rng))
        try:
            load(file if kind in ("xlsx", "graphml", "gml") else NODES, file)
        except InputError:
            refused += 1
    assert refused > 15


def test_standard_splits(data_dir, small):
    assert [mask.sum() for mask in jgnnmi.load("cora", data_dir).parts] == [140, 500, 1000]
    assert jgnnmi.load("chameleon_filtered", data_dir).parts.train.sum() == 409
    graph = load(NODES.assign(part=["Train", "val", "test", ""]), split_column="part")
    assert (np.array(graph.parts) == np.eye(3, 4)).all() and graph.feature_names == ("age",)
    with pytest.raises(InputError, match="has no split of its own"):
        jgnnmi.train(small, jgnnmi.TrainConfig(split="standard"))
