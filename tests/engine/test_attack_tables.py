"""The tables of an attack's scores, of the controls, and of what the model adds to them."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from helpers import (
    assert_legible,
    aucs,
    audit_of_training,
    quick_study,
)
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi import AuditConfig
from jgnnmi.engine.attack_tables import strongest_runs
from jgnnmi.report.membership_findings import membership_findings
from jgnnmi.results.tables import CELL, summarise_added

pytestmark = pytest.mark.filterwarnings("ignore:.*(no better than guessing|its own members|unlike)")


ONE_CELL = {"samplers": "random", "edge_access": "all_edges", "attack_splits": 1}


def test_saved_scores_give_each_runs_auc(small, tmp_path):
    graph = dataclasses.replace(small, ids=[f"={at}" for at in range(200)])
    settings = {"samplers": "random", "attacks": "loss,mlp,blind", "degree_control": True}
    results = quick_study(graph, tmp_path, save_scores=True, **settings)
    scores = jgnnmi.load_results(tmp_path).tables["scores"]
    pd.testing.assert_frame_equal(scores, results.tables["scores"])
    keys = ["edge_access", "attack", "blind_of", "split", "attack_split"]
    runs = results.runs.set_index(keys).sort_index()
    for names, run in scores.groupby(keys):
        assert roc_auc_score(run["member"], run["score"]) == pytest.approx(runs["auc"][names])
        assert run["member"].sum() == runs["scored_members"][names]
    assert len(scores.drop_duplicates(keys[:3])) == len(results.summary)
    assert set(scores["node"]) == set(graph.ids)
    assert set(scores.query("attack == 'loss'")["attack_split"]) == {0}


@pytest.mark.parametrize("asked", [True, False])
def test_an_audit_keeps_each_nodes_own_score_if_asked(small, asked):
    members = np.arange(200) % 2 == 0
    margins = np.arange(200) / 50
    config = jgnnmi.AuditConfig(attacks="loss", degree_control=False, save_scores=asked)
    tables = jgnnmi.audit(small, members, np.eye(3)[small.labels] * margins[:, None], config).tables
    assert ("scores" in tables) == asked
    if asked:
        assert tables["scores"]["member"].tolist() == members.tolist()
        expected = margins - np.log(np.exp(margins) + 2)
        np.testing.assert_allclose(tables["scores"]["score"], expected, atol=1e-5)


@pytest.fixture(scope="module")
def snowball(small):
    attacks = "loss,lira,learned,prior,blind"
    return quick_study(
        small, samplers="snowball", attacks=attacks, shadows=4, splits=3, degree_control=True
    )


def test_the_controls_find_the_sampler_and_the_model_adds_to_it(snowball):
    auc = snowball.summary.set_index(["edge_access", "attack", "blind_of"])["auc"].sort_index()
    assert auc.notna().all()
    assert auc["no_graph", "degree", ""] == 0.5
    assert min(auc["all_edges", "degree", ""], auc["all_edges", "prior", ""]) > 0.6
    assert auc["no_graph", "lira", ""] > auc["no_graph", "blind", "lira"] + 0.1
    assert snowball.tables["added"]["added_auc"].mean() > 0
    assert set(snowball.tables["risk"]["attack"]) == {"loss", "lira", "learned"}


def test_told_attacks_are_scored_on_a_fifth_and_the_others_on_all(snowball):
    scored = snowball.runs.eval("scored_members + scored_non_members")
    assert set(scored[snowball.runs["attack"].isin(["degree", "prior"])]) == {40}
    assert set(scored[snowball.runs["attack"] == "lira"]) == {200}


def test_what_the_model_adds_is_paired_by_split(snowball):
    cell = snowball.runs.query("edge_access == 'orig' and (attack == 'lira' or blind_of == 'lira')")
    target, blind = cell.groupby(["blind_of", "split"])["auc"].mean().unstack().to_numpy()
    row = summarise_added(cell.assign(variant="")).iloc[0]
    interval = scipy.stats.ttest_rel(target, blind).confidence_interval()
    assert (row["added_auc_low"], row["added_auc_high"]) == pytest.approx(tuple(interval))


def test_the_model_adds_at_least_what_its_strongest_attack_shows(small):
    settings = {"samplers": "random", "edge_access": "no_graph", "shadows": 4, "splits": 6}
    results = quick_study(small, attacks="loss,lira,blind", epochs=100, **settings)
    auc = results.summary.set_index(["attack", "blind_of"])["auc"]
    (added,) = results.tables["added"].itertuples()
    assert added.auc_with_target >= auc.max() > 0.65
    assert added.auc_with_blind >= auc["blind"].max()
    assert added.added_auc == pytest.approx(auc.max() - 0.5, abs=0.08)
    assert f"add at least {added.added_auc:.2f}" in " ".join(
        dict(membership_findings(results)).values()
    )
    unasked = quick_study(small, attacks="loss,lira", epochs=100, **settings)
    assert set(unasked.summary["attack"]) == {"loss", "lira"}
    pd.testing.assert_frame_equal(unasked.tables["added"], results.tables["added"])


def test_the_best_of_useless_attacks_is_not_flattered():
    rng = np.random.default_rng(0)
    runs = pd.MultiIndex.from_product(
        [range(40), range(5), range(20)], names=["model", "split", "attack"]
    )
    runs = runs.to_frame(index=False).assign(auc=rng.normal(0.5, 0.05, len(runs)))
    runs = runs.assign(**{name: "" for name in CELL if name not in runs})
    assert runs.groupby(["model", "attack"])["auc"].mean().groupby("model").max().mean() > 0.53
    assert strongest_runs(runs, "split")["auc"].mean() == pytest.approx(0.5, abs=0.012)
    runs.loc[runs["attack"] == 7, "auc"] += 0.2
    assert set(strongest_runs(runs, "split")["chosen"]) == {7}


def test_strongest_runs_what_the_inputs_allow(small, wide, tmp_path, undrawn):
    results = quick_study(small, tmp_path, attacks="strongest", shadows=2, report=True, **ONE_CELL)
    found = aucs(results)
    assert set(found.index) == {
        "strongest",
        "mlp",
        "loss",
        "leave_one_out",
        "lira",
        "lira_offline",
        "base",
    }
    assert found.min() <= found["strongest"] <= found.drop("strongest").max() + 0.05
    assert set(results.summary["chosen"][0].split()) < set(found.index)
    assert "strongest" in (tmp_path / "report.html").read_text()
    assert_legible(jgnnmi.report.plot_calibration(results))

    one = audit_of_training(wide, "strongest", shadows=4).summary.set_index("attack")
    assert "guided" not in one.index and one["chosen"]["strongest"] != "mlp"
    assert one["auc"]["strongest"] == pytest.approx(one["auc"].drop("strongest").max(), abs=0.03)
    members = np.arange(200) < 100
    alone = jgnnmi.audit(small, members, np.eye(3)[small.labels], AuditConfig(attacks="strongest"))
    assert set(aucs(alone).index) >= {"strongest", "mlp", "loss"} and "lira" not in aucs(alone)
