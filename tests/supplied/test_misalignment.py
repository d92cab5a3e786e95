"""An audit finds out, or asks, how its inputs line up with the graph."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.special
from helpers import (
    MEMBERS,
    first_finding,
    printed,
    quick_audit,
    write_tables,
)

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.report.cautions import cautions

pytestmark = pytest.mark.filterwarnings("ignore:.*(own terms|unlike the model|are ignored)")


IDS = np.random.default_rng(0).permutation(200)
NOISE = np.random.default_rng(0).normal(size=(200, 3))


@pytest.fixture(scope="module")
def logits(small):
    """Always right, and surer of the members."""
    return np.eye(3)[small.labels] * (2 + 4 * MEMBERS[:, None])


@pytest.fixture(scope="module")
def shuffled(small):
    return dataclasses.replace(small, ids=IDS)


def figures(results):
    return results.summary.iloc[0][["train_acc", "auc"]].tolist()


def test_the_command_matches_columns_by_name(small, tmp_path):
    is_vip = small.labels == 0
    tables = write_tables(tmp_path, small, {"label": np.where(is_vip, "VIP", "basic")})
    sure = 2 + 4 * MEMBERS
    columns = {"id": range(200), "VIP": sure * is_vip, "basic": sure * ~is_vip}
    pd.DataFrame(columns).to_csv(tmp_path / "logits.csv", index=False)
    np.savetxt(tmp_path / "members", np.flatnonzero(MEMBERS), "%d")
    files = [f"--logits={tmp_path / 'logits.csv'}", f"--members={tmp_path / 'members'}"]
    flags = ["--attacks=loss", "--noreport", f"--out={tmp_path / 'out'}"]
    assert main(["audit", *tables, *files, *flags]) == 0
    assert figures(jgnnmi.load_results(tmp_path / "out")) == [1, 1]


@pytest.mark.parametrize(("columns", "order"), [([2, 0, 1], "c,a,b"), ([0, 2, 1], "a,c,b")])
def test_columns_without_names_in_another_order_are_doubted_first(small, logits, columns, order):
    graph, turned = dataclasses.replace(small, class_names="abc"), logits[:, columns]
    for model in (turned, lambda *_: turned):
        with pytest.warns(UserWarning, match="of its own members|guessing|class_order"):
            results = quick_audit(graph, model)
        assert f"as {order} it would be 100.0%" in " ".join(cautions(results))
        assert figures(quick_audit(graph, model, class_order=order)) == [1, 1]


def test_members_at_chance_are_said_first(small, logits, tmp_path, capsys):
    np.save(tmp_path / "logits.npy", logits[IDS])
    np.savetxt(tmp_path / "members", np.flatnonzero(MEMBERS), "%d")
    files = [f"--logits={tmp_path / 'logits.npy'}", f"--members={tmp_path / 'members'}"]
    flags = [*write_tables(tmp_path, small), "--attacks=loss", f"--out={tmp_path / 'out'}"]
    assert main(["audit", *files, *flags]) == 0
    before_figures = printed(capsys).partition("Train")[0]
    for text in (before_figures, first_finding(tmp_path / "out")[1]):
        assert "accuracy on its own members" in text


def test_rows_whose_order_is_in_doubt_are_refused_until_it_is_given(shuffled, logits, tmp_path):
    np.save(tmp_path / "by_id.npy", logits[IDS.argsort()])
    pd.DataFrame(logits).to_csv(tmp_path / "indexed.csv")
    pd.DataFrame(logits).to_csv(tmp_path / "bare.csv", header=False)
    for name, order in [("by_id.npy", "id"), ("indexed.csv", "table"), ("bare.csv", "table")]:
        with pytest.raises(InputError, match=r"ids out of order.*give row_order"):
            quick_audit(shuffled, tmp_path / name, IDS[MEMBERS])
        assert figures(quick_audit(shuffled, tmp_path / name, IDS[MEMBERS], row_order=order)) == [
            1,
            1,
        ]
    with pytest.warns(UserWarning, match="read in table order, which fits the labels"):
        assert figures(quick_audit(shuffled, logits, IDS[MEMBERS])) == [1, 1]


@pytest.mark.filterwarnings("error")
def test_rows_with_ids_are_never_in_doubt(shuffled, logits, tmp_path):
    table = pd.DataFrame(logits, index=pd.Index(IDS, name="id")).sort_index()
    table.to_csv(tmp_path / "logits.csv")
    for model in (table, tmp_path / "logits.csv", lambda *_: logits):
        assert figures(quick_audit(shuffled, model, IDS[MEMBERS])) == [1, 1]


@pytest.mark.parametrize("ids", [IDS + 1, np.char.add("user", IDS.astype(str))])
def test_rows_that_follow_any_sorted_ids_are_noticed(small, logits, ids):
    graph, by_id = dataclasses.replace(small, ids=ids), logits[ids.argsort()]
    with pytest.raises(InputError, match="give row_order"):
        quick_audit(graph, by_id, ids[MEMBERS])
    assert figures(quick_audit(graph, by_id, ids[MEMBERS], row_order="id")) == [1, 1]
    assert cautions(quick_audit(graph, logits, ids[MEMBERS])) == []


def test_members_and_saved_shadows_follow_the_rows(small, shuffled, logits):
    for members, reading in [
        (MEMBERS[IDS.argsort()], "a mask"),
        (np.flatnonzero(MEMBERS), "the t"),
    ]:
        with pytest.warns(UserWarning, match=f"members read as {reading}.* would be 1.00"):
            quick_audit(shuffled, lambda *_: logits, members)
    rng = np.random.default_rng(0)
    masks = np.vstack([MEMBERS, rng.random((4, 200)) < 0.5])
    outputs = np.eye(3)[small.labels] * rng.normal(3 + masks)[..., None]

    def lira(graph, rows, **settings):
        saved = {"shadow_logits": outputs[1:, rows], "shadow_members": masks[1:, rows]}
        return figures(
            quick_audit(
                graph, outputs[0, rows], masks[0, rows], attacks="lira", **saved, **settings
            )
        )

    assert lira(shuffled, IDS.argsort(), row_order="id") == lira(small, np.arange(200))


def auc(results):
    return results.summary["auc"][0]


@pytest.fixture(scope="module")
def chances(small):
    return scipy.special.softmax(np.eye(3)[small.labels] * (1.5 + MEMBERS[:, None]) + NOISE, 1)


def test_the_non_members_given_as_members_pass_no_gate(small, chances):
    with pytest.warns(UserWarning, match="fits the non-members better"):
        results = quick_audit(small, chances, ~MEMBERS, max_auc=0.7)
    assert auc(results) < 0.35 and not results.tables["gates"]["passed"].any()
