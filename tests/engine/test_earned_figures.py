"""A low figure must be earned, and a high one explained."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import first_finding, printed, quick_study, write_tables
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import jgnnmi
from jgnnmi import AuditConfig, Results
from jgnnmi.attacks.shadow_statistics import Gaussians
from jgnnmi.cli.main import main
from jgnnmi.engine.draws import draw_splits
from jgnnmi.engine.notes import Notes
from jgnnmi.metrics.accuracy import skill
from jgnnmi.report.cautions import cautions
from jgnnmi.report.membership_findings import bound_findings, membership_findings, private_leaks


def noise_graph(sizes, seed=0):
    rng, labels = np.random.default_rng(seed), np.repeat(range(len(sizes)), sizes)
    edges = rng.integers(len(labels), size=(2 * len(labels), 2))
    return jgnnmi.Graph(features=rng.normal(size=(len(labels), 8)), labels=labels, edges=edges)


@pytest.mark.parametrize(
    ("sizes", "recalls", "at_chance"),
    [
        ([4000, 10], [1, 0], True),
        ([4000, 10], [1, 0.2], True),
        ([300, 300, 300], [0.35, 0.35, 0.35], True),
        ([4, 4], [0.75, 0.5], True),
        ([100_000, 100_000], [0.51, 0.51], True),
        ([300, 300, 300], [0.45, 0.45, 0.45], False),
        ([4000, 100], [0.9, 0.8], False),  # less accurate than the guess, yet it has learned
    ],
)
def test_skill_equals_scikit_learns_and_needs_a_clear_margin(sizes, recalls, at_chance):
    labels = np.repeat(range(len(sizes)), sizes)
    right = np.concatenate([np.arange(n) < n * r for n, r in zip(sizes, recalls, strict=True)])
    guesses = np.where(right, labels, (labels + 1) % len(sizes))
    found = skill(np.eye(len(sizes))[np.r_[guesses, 0]], np.r_[labels, -1], np.True_)
    expected = max(sizes) / sum(sizes), balanced_accuracy_score(labels, guesses), at_chance
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("command", "sizes"),
    [
        (["study", "--samplers=random", "--splits=2", "--attacks=loss,blind"], [4000, 10]),
        (["train", "--models=gcn", "--repeats=1"], [200, 200, 200]),
        (["links", "--attacks=posterior", "--repeats=1"], [500, 60, 40]),
    ],
    ids=["study", "train", "links"],
)
def test_a_target_that_only_guesses_is_said_first(command, sizes, tmp_path, capsys):
    tables, out = write_tables(tmp_path, noise_graph(sizes)), tmp_path / "out"
    assert main([*command, *tables, "--hidden=8", "--epochs=30", f"--out={out}"]) == 0
    assert printed(capsys).startswith("Read this first - No better than guessing: gcn")
    heading, text = first_finding(out)
    assert (heading, text[:27]) == ("Read this first", "<dd>No better than guessing")
    summary = jgnnmi.load_results(out).summary
    assert summary["target_at_chance"].all()
    assert summary["majority_acc"].mean() == pytest.approx(max(sizes) / sum(sizes), abs=0.08)
    assert summary["balanced_acc"].mean() == pytest.approx(1 / len(sizes), abs=0.08)


@pytest.mark.filterwarnings("error")
def test_a_target_that_learned_gets_no_caution(small):
    results = quick_study(small, samplers="random", edge_access="all_edges", attacks="loss")
    assert not results.summary["target_at_chance"].any()
    assert cautions(results) == []


@pytest.mark.filterwarnings("ignore:.*guessing")
@pytest.mark.parametrize(
    ("sizes", "shares", "attacks"),
    [
        ([100, 1400], [0.8, 0.06], None),
        ([500, 500], [0.1, 0.7], "gap_mlp"),
        ([300, 300, 400], [0.5, 0.9, 0.1], "gap_mlp"),
    ],
)
def test_the_label_control_explains_members_who_differ_by_class(sizes, shares, attacks, tmp_path):
    names = ["rare", "usual", "other"][: len(sizes)]
    graph = dataclasses.replace(noise_graph(sizes), class_names=names)
    chances = np.array(shares)[graph.labels]
    members = np.random.default_rng(1).random(graph.num_nodes) < chances
    config = AuditConfig(attacks=attacks, attack_epochs=40, report=False)
    results = jgnnmi.audit(graph, members, np.zeros((graph.num_nodes, len(sizes))), config)
    auc = results.summary.set_index("attack")["auc"]
    assert auc["label"] == pytest.approx(roc_auc_score(members, chances), abs=0.05)
    assert auc["label"] >= auc.drop("features").max() - 0.005
    assert auc["features"] == pytest.approx(auc["label"], abs=0.06)
    caution = cautions(results)[-2]
    assert "a permutation test refutes it" in caution
    assert any(f"the share of class {name}" in caution for name in names)
    assert f"control reaches an AUC of {auc[['label', 'features']].max():.2f}" in caution
    assert "control does as well" in dict(membership_findings(results))["How much leaks"]


def test_an_own_attack_may_still_be_named_label(small):
    def label(logits, labels, adjacency):
        return logits.max(axis=1)

    assert set(quick_study(small, attacks=[label], splits=1).summary["attack"]) == {"label"}


@pytest.mark.parametrize("shadows", [2, 8])
@pytest.mark.parametrize("wild", [1e6, -1e3, 1e30])
def test_one_wild_value_moves_one_score(shadows, wild):
    rng = np.random.default_rng(0)
    members = rng.random((shadows, 600)).argsort(axis=0) < shadows // 2
    signals, target = rng.normal(members), rng.normal(size=600)
    spoiled = signals.copy()
    spoiled[0, 7] = wild
    usual, moved = (
        np.delete(Gaussians.fit(s, members, np.ones(600, bool)).log_ratio(target), 7)
        for s in (signals, spoiled)
    )
    np.testing.assert_allclose(moved, usual, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("spoiled", [0, 1], ids=["the target", "a shadow"])
def test_one_wild_logit_leaves_every_attack_as_strong(spoiled):
    graph, rng = noise_graph([200, 200, 200]), np.random.default_rng(0)
    members = rng.random((9, 600)) < 0.5
    logits = rng.normal(size=(9, 600, 3)) + np.eye(3)[graph.labels] * (2 + 2 * members[..., None])
    attacks = "loss,lira,lira_offline,base,rmia,learned"

    def aucs():
        saved = {"shadow_logits": logits[1:], "shadow_members": members[1:]}
        results = jgnnmi.audit(graph, members[0], logits[0], AuditConfig(attacks=attacks), **saved)
        return results.summary["auc"].to_numpy()

    usual = aucs()
    logits[spoiled, 7, 0] = 1e6
    assert usual[:6].min() > 0.75
    np.testing.assert_allclose(aucs(), usual, atol=0.012)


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


def by_class(rng, graph, budget):
    return np.concatenate(
        [rng.permutation(np.flatnonzero(graph.labels == c))[:33] for c in range(3)]
    )


@pytest.mark.parametrize("way", ["per_class", "own", "given"])
def test_told_and_scored_nodes_are_stratified_as_the_sampler_was(way):
    graph = noise_graph([66, 66, 66])
    given = [by_class(np.random.default_rng(0), graph, 0)] if way == "given" else None
    config = jgnnmi.StudyConfig(samplers=[by_class if way == "own" else "per_class"], splits=4)
    for draw in draw_splits(graph, config, given, Notes())[0]:
        members = draw.split.members
        for told, scored in draw.attack_splits:
            assert sorted([*told, *scored]) == list(range(198))
            assert len(scored) in (38, 40)
            assert np.bincount(graph.labels[scored], 2 * members[scored] - 1).tolist() == [0] * 3


@pytest.mark.filterwarnings("ignore:.*guessing")
def test_an_attack_on_a_drowned_target_is_at_one_half_and_not_below(optimised):
    results = quick_study(
        noise_graph([30] * 20),
        **{"models": "mlp_dp", "epsilons": 0.01, "epochs": 1, "accountant": "rdp"},
        **{"samplers": "per_class", "edge_access": "no_graph", "attacks": "gap_mlp"},
        **{"splits": 50, "attack_epochs": 30},
    )
    (cell,) = results.summary.itertuples()
    assert cell.auc_low < 0.5 < cell.auc_high < cell.auc_low + 0.03


def test_a_private_target_that_leaks_more_is_named(data_dir, tmp_path, capsys, optimised):
    flags = ["--models=gcn,gap_edp", "--epsilons=8", "--setting=transductive", "--attacks=lira"]
    flags += ["--samplers=random", "--edge_access=all_edges", "--splits=2", "--noreport"]
    assert main(["study", "--dataset=cora", *flags, f"--out={tmp_path}"]) == 0
    assert "leaks more than gcn without privacy" in printed(capsys)
    results = jgnnmi.load_results(tmp_path)
    leak = dict(membership_findings(results))["How much leaks"]
    assert "An edge-level guarantee hides no member" in leak
    cells = results.summary
    for others in (cells.assign(auc=0.8, auc_low=0.78), cells.query("model != 'gcn'")):
        assert private_leaks(Results({"summary": others})) == []


def test_an_empty_bound_is_called_empty(small):
    results = quick_study(
        small,
        **{"models": "mlp_dp", "epsilons": (0.5, 16, 32), "epochs": 3, "accountant": "rdp"},
        **{"samplers": "random", "setting": "transductive", "edge_access": "all_edges"},
    )
    sentences = bound_findings(results)
    assert sorted("is empty" in sentence for sentence in sentences) == [False, True, True]
    assert not any("within" in sentence and "1.00" in sentence for sentence in sentences)
