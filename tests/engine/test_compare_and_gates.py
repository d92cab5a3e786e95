"""Differences between folders, an audit's intervals, the gates, and the first screen."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import assert_legible, first_finding, printed, quick_study
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.metrics.differences import paired, unpaired
from jgnnmi.metrics.roc import roc_errors, roc_figures
from jgnnmi.report.first_screen import membership_in_short

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")

CELL = {"samplers": "random", "edge_access": "no_graph", "splits": 5}
CELL["attacks"] = "learned,leave_one_out"
MEMBERS = np.arange(200) % 2 == 0
SMALL = ["--demo_nodes=200", "--demo_classes=3", "--demo_features=60"]


def compare(*folders):
    return jgnnmi.compare(jgnnmi.CompareConfig(results=folders))


def leaking(graph, boost, seed=0):
    noise = np.random.default_rng(seed).normal(size=(graph.num_nodes, 3))
    return np.eye(3)[graph.labels] * (2 + np.reshape(boost, (-1, 1))) + noise


def audit(graph, logits, out=None, **settings):
    config = jgnnmi.AuditConfig(**{"attacks": "loss,leave_one_out", "report": False} | settings)
    return jgnnmi.audit(graph, np.arange(graph.num_nodes) % 2 == 0, logits, config, out=out)


@pytest.fixture(scope="module")
def folders(small, tmp_path_factory):
    root = tmp_path_factory.mktemp("folders")
    changes = {"before": {}, "after": {"defences": "noisy_training:1:0"}, "again": {"seed": 1}}
    changes |= {"edges": {"edge_access": "all_edges"}, "lone": {"splits": 1}}
    for name, change in changes.items():
        quick_study(small, root / name, **CELL | change)
    return root


def test_intervals_are_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 7)) * [[1], [3]]
    assert paired(first, second).interval() == pytest.approx(
        scipy.stats.ttest_rel(second, first).confidence_interval()
    )
    welch = scipy.stats.ttest_ind(second[:4], first, equal_var=False).confidence_interval(0.99)
    assert unpaired(first, second[:4]).interval(5) == pytest.approx(welch)


def test_a_change_is_found_on_paired_splits(folders, tmp_path, capsys):
    given = f"--results={folders / 'before'},{folders / 'after'},{folders / 'again'}"
    assert main(["compare", given, f"--out={tmp_path}"]) == 0
    results = jgnnmi.load_results(tmp_path)
    assert list(results.summary["over"][::2]) == ["paired splits", "splits"]
    assert list(results.tables["verdicts"]["effect"]) == ["leaks less", "no clear difference"]
    assert results.summary["model"][0] == "gcn with defence noisy_training:1:0"
    old, new = (
        jgnnmi.load_results(folders / n)
        .runs.query("attack == 'learned'")
        .groupby("split")["auc"]
        .mean()
        for n in ("before", "after")
    )
    low, high = scipy.stats.ttest_rel(new, old).confidence_interval(1 - 0.05 / 8)
    widened = (high - low) / 2 * np.sqrt(1 + 5 * 0.25)  # by the allowance for the pool's luck
    wanted = (low + high) / 2 - widened, (low + high) / 2 + widened
    assert results.summary.loc[0, ["auc_change_low", "auc_change_high"]].tolist() == pytest.approx(
        wanted
    )
    assert "after leaks less than" in first_finding(tmp_path)[1]
    assert "does not show them equal" in printed(capsys)
    assert_legible(jgnnmi.report.plot_changes(results))


def test_one_split_gives_no_verdict_and_a_folder_equals_itself(folders):
    assert (
        compare(folders / "before", folders / "lone").tables["verdicts"]["effect"].item()
        == "cannot be judged"
    )
    stored = Path(__file__).parents[1] / "stored/study_format_1"
    assert (compare(stored, stored).summary["auc_change"] == 0).all()


def test_unlike_folders_are_refused_with_the_difference(folders, small, tmp_path):
    quick_study(dataclasses.replace(small, edges=small.edges[1:]), tmp_path / "graph", **CELL)
    audit(small, leaking(small, 0), tmp_path / "audit")
    for other, message in {
        folders / "edges": "differ in edge_access: no_graph against all_edges",
        tmp_path / "graph": "differ in the graph",
        tmp_path / "audit": "differ in the command: study against audit",
        Path(__file__).parents[1] / "stored/train_format_1": "is of train",
    }.items():
        with pytest.raises(InputError, match=message):
            compare(folders / "before", other)
    assert main(["compare", f"--results={folders / 'before'}"]) == 2


def test_an_unchanged_recipe_differs_no_more_often_than_the_confidence_allows(small, tmp_path):
    for seed in range(40):
        audit(small, leaking(small, MEMBERS, seed), tmp_path / str(seed), degree_control=False)
    effects = [
        compare(tmp_path / str(n), tmp_path / str(n + 20)).tables["verdicts"]["effect"].item()
        for n in range(20)
    ]
    assert effects.count("no clear difference") >= 18
    audit(small, leaking(small, 4 * MEMBERS), tmp_path / "more")
    assert (
        compare(tmp_path / "0", tmp_path / "more").tables["verdicts"]["effect"].item()
        == "leaks more"
    )


def test_the_errors_over_nodes_are_the_spread_of_fresh_draws():
    rng, is_member = np.random.default_rng(0), np.arange(2000) % 2 == 0
    draws = rng.normal(size=(300, 2000)) + is_member
    errors = [roc_errors(scores, is_member) for scores in draws[:10]]
    spread = {"auc": np.std([roc_auc_score(is_member, scores) for scores in draws])}
    spread["tpr_at_1pct"] = np.std(
        [roc_figures(scores, is_member)["tpr_at_1pct"] for scores in draws]
    )
    for figure, true in spread.items():
        assert np.mean([each[figure] for each in errors]) == pytest.approx(true, rel=0.2)


def test_an_audit_says_what_its_interval_covers_and_how_other_trainings_differ(small, tmp_path):
    shadows = {"models": "gcn", "hidden": 8, "epochs": 30, "shadows": 2, "setting": "inductive"}
    results = audit(
        small, leaking(small, MEMBERS), tmp_path, attacks="loss", report=True, **shadows
    )
    cell, (others,) = results.summary.iloc[0], results.tables["retrained"].itertuples()
    assert cell["auc_low"] < cell["auc"] < cell["auc_high"] < cell["auc"] + 0.1
    assert others.trainings == 4 and others.auc_min < others.auc < others.auc_max
    page = (tmp_path / "report.html").read_text()
    assert "It does not cover training the model" in page
    assert f"exposed {others.tpr_at_1pct_min:.0%} to {others.tpr_at_1pct_max:.0%}" in page


@pytest.mark.parametrize(
    ("boost", "gate", "status", "said"),
    [
        (0, "--max_auc=0.7", 0, "Passed."),
        (3 * MEMBERS, "--max_auc=0.7", 1, "it is over the limit"),
        (3 * MEMBERS, "--max_tpr=0.1", 1, "it is over the limit"),
        (-2, "--max_auc=0.7", 1, "no better than guessing"),
    ],
)
def test_a_gate_sets_the_exit_status(small, tmp_path, capsys, boost, gate, status, said):
    np.save(tmp_path / "logits.npy", leaking(small, boost))
    np.savetxt(tmp_path / "members.txt", np.flatnonzero(MEMBERS), "%d")
    files = [f"--logits={tmp_path}/logits.npy", f"--members={tmp_path}/members.txt"]
    command = [
        "audit",
        *SMALL,
        *files,
        "--attacks=loss",
        "--noreport",
        gate,
        f"--out={tmp_path}/out",
    ]
    assert [main(command), main(command)] == [status] * 2  # a finished folder keeps its verdict
    assert said in printed(capsys).partition("The gate")[2]


def test_a_gate_that_cannot_be_judged_fails(small):
    few = jgnnmi.audit(
        small, range(150), leaking(small, 0), jgnnmi.AuditConfig(attacks="loss", max_tpr=1)
    )
    assert not few.passed and "too few non-members" in few.tables["gates"]["reason"][0]


def test_the_first_screen_names_who_is_exposed_in_plain_words(tmp_path):
    name = "Patients who were admitted to the oncology ward overnight"
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=10))
    graph = dataclasses.replace(graph, class_names=["a", name, "c"])
    exposed = (np.arange(600) % 2 == 0) & (graph.labels == 1)
    results = audit(graph, leaking(graph, 20 * exposed), tmp_path, report=True)
    findings = dict(membership_in_short(results))
    assert findings["Who is most exposed"].startswith(f"Members of the class {name}: 100% of them")
    assert not {"cell", "cells", "control", "learner", "AUC"} & set(
        " ".join(findings.values()).split()
    )
    page = (tmp_path / "report.html").read_text()
    assert page.index('id="tradeoff"') < page.index("In more detail") < page.index("The AUC is how")
    assert page.count("The AUC is how") == 1
    assert "gap_against_advantage" not in page and "Equation 8" not in page
    for plot in (jgnnmi.report.plot_risk, jgnnmi.report.plot_class_coverage):
        texts = [text.get_text() for axes in plot(results).axes for text in axes.texts]
        assert name in " ".join(texts).replace("\n", " ")
    fair = dict(membership_in_short(audit(graph, leaking(graph, 0))))
    assert fair["Who is most exposed"].startswith("No group")


@pytest.mark.parametrize(("low", "verdict"), [(0.15, "away much"), (0.0, "could not tell")])
def test_an_attack_with_a_lower_auc_may_expose_more(small, low, verdict):
    results = audit(small, leaking(small, 0))
    blind = results.summary[results.summary["attack"] == "loss"].assign(
        auc=0.52, auc_low=0.48, tpr_at_1pct=0.01, tpr_at_1pct_resolved=True
    )
    sharp = blind.assign(attack="lira", auc=0.51, tpr_at_1pct=0.2, tpr_at_1pct_low=low)
    tables = {**results.tables, "summary": pd.concat([blind, sharp], ignore_index=True)}
    found = dict(membership_in_short(jgnnmi.Results(tables)))["The verdict"]
    assert verdict in found and "The attack lira exposes more: 20%" in found
    control = blind.assign(attack="degree")
    for others in ([sharp.assign(model="gat")], [sharp, control]):
        tables["summary"] = pd.concat([blind, *others], ignore_index=True)
        assert verdict in dict(membership_in_short(jgnnmi.Results(tables)))["The verdict"]


def test_no_caption_promises_an_interval_that_is_absent(folders):
    pages = {n: jgnnmi.report.redraw(folders / n).read_text() for n in ("lone", "before")}
    assert ["with 95% intervals" in page for page in pages.values()] == [False, True]
