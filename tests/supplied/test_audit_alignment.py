"""An audit finds out, or asks, how its inputs line up with the graph."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import dense, first_finding, printed, write_tables

import jgnnmi
from jgnnmi import AuditConfig, InputError
from jgnnmi.cli.main import main
from jgnnmi.data.graph import adjacency_matrix
from jgnnmi.data.tables.alignment import Order
from jgnnmi.data.tables.outputs import as_logits
from jgnnmi.report.cautions import cautions

MEMBERS = np.arange(200) % 2 == 0
IDS = np.random.default_rng(0).permutation(200)


@pytest.fixture(scope="module")
def logits(small):
    """Always right, and surer of the members."""
    return np.eye(3)[small.labels] * (2 + 4 * MEMBERS[:, None])


@pytest.fixture(scope="module")
def shuffled(small):
    return dataclasses.replace(small, ids=IDS)


def audit(graph, members, model, **settings):
    given = {
        k: settings.pop(k) for k in ("train", "shadow_logits", "shadow_members") if k in settings
    }
    config = AuditConfig(**{"attacks": "loss", "degree_control": False} | settings)
    return jgnnmi.audit(graph, members, model, config, **given)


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


@pytest.mark.parametrize(("columns", "order"), [([2, 0, 1], "c,a,b"), ([0, 2, 1], "a,c,b")])
def test_columns_without_names_in_another_order_are_doubted_first(small, logits, columns, order):
    graph, turned = dataclasses.replace(small, class_names="abc"), logits[:, columns]
    for model in (turned, lambda *_: turned):
        with pytest.warns(UserWarning, match="of its own members|guessing|class_order"):
            results = audit(graph, MEMBERS, model)
        assert f"as {order} it would be 100.0%" in " ".join(cautions(results))
        assert figures(audit(graph, MEMBERS, model, class_order=order)) == [1, 1]


def test_members_at_chance_are_said_first(small, logits, tmp_path, capsys):
    np.save(tmp_path / "logits.npy", logits[IDS])
    np.savetxt(tmp_path / "members", np.flatnonzero(MEMBERS), "%d")
    files = [f"--logits={tmp_path / 'logits.npy'}", f"--members={tmp_path / 'members'}"]
    flags = [*write_tables(tmp_path, small), "--attacks=loss", f"--out={tmp_path / 'out'}"]
    assert main(["audit", *files, *flags]) == 0
    before_figures = printed(capsys).partition("Train")[0]
    for text in (before_figures, first_finding(tmp_path / "out")[1]):
        assert "of its own members rightly" in text


def test_rows_whose_order_is_in_doubt_are_refused_until_it_is_given(shuffled, logits, tmp_path):
    np.save(tmp_path / "by_id.npy", logits[IDS.argsort()])
    pd.DataFrame(logits).to_csv(tmp_path / "indexed.csv")
    pd.DataFrame(logits).to_csv(tmp_path / "bare.csv", header=False)
    for name, order in [("by_id.npy", "id"), ("indexed.csv", "table"), ("bare.csv", "table")]:
        with pytest.raises(InputError, match=r"ids out of order.*give row_order"):
            audit(shuffled, IDS[MEMBERS], tmp_path / name)
        assert figures(audit(shuffled, IDS[MEMBERS], tmp_path / name, row_order=order)) == [1, 1]
    with pytest.warns(UserWarning, match="read in table order, which fits the labels"):
        assert figures(audit(shuffled, IDS[MEMBERS], logits)) == [1, 1]


@pytest.mark.filterwarnings("error")
def test_rows_with_ids_are_never_in_doubt(shuffled, logits, tmp_path):
    table = pd.DataFrame(logits, index=pd.Index(IDS, name="id")).sort_index()
    table.to_csv(tmp_path / "logits.csv")
    for model in (table, tmp_path / "logits.csv", lambda *_: logits):
        assert figures(audit(shuffled, IDS[MEMBERS], model)) == [1, 1]


@pytest.mark.parametrize("ids", [IDS + 1, np.char.add("user", IDS.astype(str))])
def test_rows_that_follow_any_sorted_ids_are_noticed(small, logits, ids):
    graph, by_id = dataclasses.replace(small, ids=ids), logits[ids.argsort()]
    with pytest.raises(InputError, match="give row_order"):
        audit(graph, ids[MEMBERS], by_id)
    assert figures(audit(graph, ids[MEMBERS], by_id, row_order="id")) == [1, 1]
    assert cautions(audit(graph, ids[MEMBERS], logits)) == []


def test_members_and_saved_shadows_follow_the_rows(small, shuffled, logits):
    for members, reading in [
        (MEMBERS[IDS.argsort()], "a mask"),
        (np.flatnonzero(MEMBERS), "the t"),
    ]:
        with pytest.warns(UserWarning, match=f"members read as {reading}.* would be 1.00"):
            audit(shuffled, members, lambda *_: logits)
    rng = np.random.default_rng(0)
    masks = np.vstack([MEMBERS, rng.random((4, 200)) < 0.5])
    outputs = np.eye(3)[small.labels] * rng.normal(3 + masks)[..., None]

    def lira(graph, rows, **settings):
        saved = {"shadow_logits": outputs[1:, rows], "shadow_members": masks[1:, rows]}
        return figures(
            audit(graph, masks[0, rows], outputs[0, rows], attacks="lira", **saved, **settings)
        )

    assert lira(shuffled, IDS.argsort(), row_order="id") == lira(small, np.arange(200))


def smoothed_ridge(features, edges, labels):
    """It reads edges, so it matters whether training had the non-members' too."""

    def smoothed(features, edges):
        adjacency = adjacency_matrix(edges.T, len(features)) / 2
        return (features + adjacency @ features) / (1 + adjacency.sum(axis=1))[:, None]

    rows, wanted = smoothed(features, edges)[labels >= 0], np.eye(3)[labels[labels >= 0]]
    weights = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(rows.shape[1]), rows.T @ wanted)
    return lambda features, edges: 5 * smoothed(features, edges) @ weights


def trained(graph, setting):
    nodes = np.flatnonzero(MEMBERS | (setting == "transductive"))
    edges = np.array(graph.adjacency[nodes][:, nodes].nonzero())
    labels = np.where(MEMBERS, graph.labels, -1)
    return smoothed_ridge(dense(graph.features)[nodes], edges, labels[nodes])


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_the_setting_that_fits_is_found(small, setting):
    model, settings = trained(small, setting), {"train": smoothed_ridge, "attacks": "lira"}
    found = audit(small, MEMBERS, model, **settings)
    assert f"the model fits {setting} training better" in " ".join(found.notes)
    told = audit(small, MEMBERS, model, setting=setting, **settings)
    pd.testing.assert_frame_equal(found.summary, told.summary)


def test_a_given_setting_is_kept_and_an_unclear_one_is_asked_for(small):
    models = [trained(small, setting) for setting in ("inductive", "transductive")]
    kept = audit(small, MEMBERS, models[1], train=smoothed_ridge, setting="inductive")
    assert kept.summary["setting"].tolist() == ["inductive"]
    with pytest.warns(UserWarning, match="about equally.*give setting"):
        audit(small, MEMBERS, lambda *q: models[0](*q) + models[1](*q), train=smoothed_ridge)

    def inductive_only(features, edges, labels):
        assert labels.min() >= 0
        return smoothed_ridge(features, edges, labels)

    with pytest.warns(UserWarning, match="transductive training fails with AssertionError"):
        results = audit(small, MEMBERS, models[0], train=inductive_only)
    assert "so give setting" in results.tables["doubts"]["doubt"].item()


@pytest.mark.parametrize("setting", ["inductive", "transductive"])
def test_built_in_shadows_find_the_setting_too(small, setting):
    seen = []

    def keep(logits, labels, adjacency):
        seen.append(logits)
        return logits.max(axis=1)

    model = {"hidden": 8, "epochs": 60, "models": "gcn"}
    config = jgnnmi.StudyConfig(**model, setting=setting, edge_access="all_edges", attacks=[keep])
    jgnnmi.study(small, config, splits=[MEMBERS])
    assert audit(small, MEMBERS, seen[0], **model, shadows=2).summary["setting"][0] == setting
