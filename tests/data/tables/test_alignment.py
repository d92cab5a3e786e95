"""The columns of a model's outputs are matched to the classes by name."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import MEMBERS

from jgnnmi import InputError
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.outputs import as_logits


@pytest.fixture(scope="module")
def logits(small):
    """Always right, and surer of the members."""
    return np.eye(3)[small.labels] * (2 + 4 * MEMBERS[:, None])


@pytest.mark.parametrize(
    ("names", "header"),
    [
        (["basic", "gold", "VIP"], ["VIP", "basic", "gold"]),
        (["basic", "gold", "VIP"], ["vip", "Basic", "GOLD"]),
        (["cab", "car", "cat"], ["logit_cat", "logit_cab", "logit_car"]),
        (["a b", "c", "d"], ["P(d)", "P(a_b)", "P(c)"]),
        (["2", "3", "10"], ["10", "2", "3"]),
        (None, ["class 2", "class 0", "class 1"]),
    ],
)
def test_columns_are_matched_in_any_usual_spelling(small, logits, names, header, tmp_path):
    graph = dataclasses.replace(small, class_names=names)
    table = pd.DataFrame(logits[:, [2, 0, 1]], columns=header)
    table.to_csv(tmp_path / "indexed.csv")
    table.to_csv(tmp_path / "plain.csv", index=False)
    if not header[0].isdigit():
        units = table.to_csv(index=False).replace("\n", "\nnats,nats,nats\n", 1)
        (tmp_path / "units.csv").write_text(f"My model\n{units}")
    for given in (table, *tmp_path.iterdir()):
        np.testing.assert_array_equal(as_logits(graph, given, "")[0], logits)


@pytest.mark.parametrize("header", ["0 1 2", "V1 V2 V3", "p_0 p_1 p_2", "x y z"])
def test_a_header_that_names_no_class_leaves_the_order(small, logits, header):
    graph = dataclasses.replace(small, class_names=["1", "2", "3"])
    table = pd.DataFrame(logits, columns=header.split())
    np.testing.assert_array_equal(as_logits(graph, table, "")[0], logits)


def test_a_header_or_a_class_order_that_half_fits_is_refused(small, logits):
    graph = dataclasses.replace(small, class_names=["basic", "gold", "VIP"])
    for header, said, message in [
        (["VIP", "basic", "silver"], None, "head each column with its class"),
        (["VIP", "basic", "gold"], ["gold", "basic", "VIP"], "another order than class_order"),
        (None, ["gold", "basic"], "must list each of these once: basic, gold, VIP"),
    ]:
        with pytest.raises(InputError, match=message):
            as_logits(graph, pd.DataFrame(logits, columns=header), "", Order(said))
