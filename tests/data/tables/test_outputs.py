"""A model's outputs, in the forms that people save."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import scipy.special
from data.samples import NODES, load, written
from helpers import MEMBERS, ridge

import jgnnmi
from jgnnmi import InputError
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.members import member_mask
from jgnnmi.data.tables.outputs import as_logits

pytestmark = pytest.mark.filterwarnings("ignore::jgnnmi.data.notes.LoadingWarning")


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


@pytest.fixture(scope="module")
def logits(small):
    features = small.features.toarray()
    return ridge(features, None, np.where(MEMBERS, small.labels, -1))(features, None)


def test_pandas_inputs_are_read_by_their_index_and_percentages_as_probabilities(small, logits):
    table, mask = (
        each.sample(frac=1, random_state=0) for each in (pd.DataFrame(logits), pd.Series(MEMBERS))
    )
    np.testing.assert_array_equal(as_logits(small, table, "")[0], logits)
    np.testing.assert_array_equal(member_mask(small, mask), MEMBERS)
    percentages = 100 * scipy.special.softmax(logits, axis=1)
    expected = scipy.special.log_softmax(logits, axis=1)
    np.testing.assert_allclose(as_logits(small, percentages, "")[0], expected, atol=1e-9)


@pytest.mark.parametrize(
    "write",
    [
        lambda table, path: table.to_csv(path),
        lambda table, path: table.to_csv(path, index=False),
        lambda table, path: table.to_csv(path, index=False, header=False, sep="\t"),
        lambda table, path: table[::-1].to_csv(path, sep=";", decimal=",", encoding="utf-8-sig"),
        lambda table, path: np.savetxt(path, table, header="logits"),
        lambda table, path: path.write_text(
            "My model\r\n\r\n" + table.add_prefix("Class ").to_csv(index_label="Node") + ",,,\n"
        ),
    ],
)
def test_tables_of_logits_as_people_save_them(small, logits, tmp_path, write):
    write(pd.DataFrame(logits), tmp_path / "logits.csv")
    np.testing.assert_allclose(as_logits(small, tmp_path / "logits.csv", "")[0], logits)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b\n0,1.5,\n1,2.5,\n2,3.5,", "3 rows of 2 cells"),
        ("0,73\n0,05\n0,4", "decimal commas between commas"),
        ("a,b\nn/a,1.5\n1,2.5\n2,3.5", "line 2: .*'n/a'"),
    ],
)
def test_a_table_is_not_misread_for_a_lost_column_or_a_bad_first_row(tmp_path, text, message):
    graph = jgnnmi.Graph(features=np.eye(3), labels=[0, 1, 1], edges=[])
    (tmp_path / "logits.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        as_logits(graph, tmp_path / "logits.csv", "")


def test_a_pickled_array_is_refused(small, tmp_path):
    np.save(tmp_path / "logits.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(InputError, match="cannot read"):
        as_logits(small, tmp_path / "logits.npy", "")
