"""Text tables, as programs, spreadsheets and people save them."""

import pytest
from data.samples import (
    EDGES_TEXT,
    EXPECTED,
    NODES,
    NODES_TEXT,
    assert_as_meant,
    by_id,
    load,
    load_text,
    written,
)

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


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
    assert by_id(load_text(resave(NODES_TEXT), resave(EDGES_TEXT))) == EXPECTED


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"nodes": NODES_TEXT + "% off,tea,1,Köln"}, "skipped 1 lines .* '% off"),
        (
            {"nodes": NODES_TEXT.replace("Köln", '"K\nö"')},
            "a cell runs over several lines in 2 rows",
        ),
        ({"edges": "source,target"}, "has no edge"),
    ],
)
def test_what_is_unusual_and_has_one_reading_warns(files, message):
    with pytest.warns(UserWarning, match=message):
        load_text(**files)


def test_a_cell_may_hold_other_separators_and_lines_like_comments():
    nodes = (
        NODES_TEXT.replace("Köln", '"K;\n# ö"').replace("Paris", "P;x").replace("age", "age_index")
    )
    graph = load_text(nodes)
    assert by_id(graph) == EXPECTED
    assert graph.feature_names == ("age_index", "city=K;\n# ö", "city=P;x")


def test_the_rule_of_a_markdown_table_is_no_node():
    nodes = "| id | label | city |\n| --- | :--- | --- |\n| a | x | K |\n| b | y | K |"
    assert list(load_text(nodes, "a,b").ids) == ["a", "b"]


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
