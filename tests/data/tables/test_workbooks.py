"""Tables on the sheets of an Excel workbook."""

import json

import networkx
import openpyxl
import pandas as pd
import pytest
from data.samples import EDGES, NODES, as_networkx, assert_as_meant, load, write_workbook

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.data.tables import workbooks
from jgnnmi.data.tables.members import member_mask

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


def test_a_workbook_and_graphml(capsys):
    networkx.write_graphml(as_networkx(), "both.graphml")
    for name in (write_workbook(), "both.graphml"):
        assert_as_meant(jgnnmi.load(name))
        assert main(["describe", f"--dataset={name}", "--label_column=label", "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["edges"] == 3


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


def test_a_workbook_past_the_limits_is_refused(monkeypatch):
    book = openpyxl.Workbook()
    book.active.cell(1500, 16384, 1)
    book.save("wide.xlsx")
    with pytest.raises(InputError, match="over the limits of 20,000,000 cells"):
        load("wide.xlsx")
    monkeypatch.setattr(workbooks, "_LARGEST_WORKBOOK", 5000)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        load(write_workbook())
