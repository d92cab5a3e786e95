"""With no flags, no gate, verdict or comparison clears a model that leaks, or blames another."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import quick_study

import jgnnmi
from jgnnmi.engine.configs import Gates
from jgnnmi.engine.gates import gate_table
from jgnnmi.report.cautions import cautions
from jgnnmi.report.change_findings import comparison_in_short
from jgnnmi.report.first_screen import membership_in_short
from jgnnmi.report.membership_findings import membership_findings
from jgnnmi.results.caveats import untried
from jgnnmi.results.tables import is_control

CELL = {"samplers": "random", "edge_access": "all_edges"}
MEMBERS = np.arange(600) % 2 == 0


@pytest.fixture(scope="module")
def graph():
    return jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=60))


@pytest.fixture(scope="module")
def harmless(graph):
    """Accurate outputs that know nothing of the members."""
    return 2 * np.eye(3)[graph.labels] + np.random.default_rng(0).normal(size=(600, 3))


def audit(graph, model, out=None, members=MEMBERS, **settings):
    config = jgnnmi.AuditConfig(report=False, attack_epochs=5, **settings)
    return jgnnmi.audit(graph, members, model, config, out=out)


def verdict(results):
    return dict(membership_in_short(results))["The verdict"]


def changed(results, attack, **figures):
    """With other figures for one attack."""
    summary = results.summary.copy()
    for name, value in figures.items():
        summary.loc[summary["attack"] == attack, name] = value
    return jgnnmi.Results({**results.tables, "summary": summary})


@pytest.fixture(scope="module")
def clean(graph, harmless):
    return audit(graph, harmless, max_auc=0.6, max_tpr=0.5)


def test_a_default_gate_fails_a_model_that_only_strong_attacks_expose(data_dir):
    config = jgnnmi.StudyConfig(**CELL, epochs=10, splits=2, max_auc=0.7, attack_epochs=5)
    results = jgnnmi.study(jgnnmi.load("cora", data_dir), config)
    auc = results.summary.set_index("attack")["auc"]
    assert list(auc.index) == ["mlp", "leave_one_out", "learned", "degree"]
    assert auc["learned"] == pytest.approx(0.9, abs=0.02) and auc["mlp"] < 0.6
    assert not results.passed


@pytest.mark.parametrize(
    ("settings", "attacks"),
    [
        ({"attacks": "loss", "max_auc": 0.7}, "loss leave_one_out learned"),
        ({"attacks": "degree", "max_tpr": 0.1}, "degree leave_one_out learned"),
        ({"defences": "none,top_k"}, "mlp leave_one_out learned label_only degree"),
        ({"defences": "output_noise"}, "mlp leave_one_out learned averaged degree"),
        ({"shadows": 2}, "mlp leave_one_out"),
    ],
)
def test_a_default_and_a_gate_bring_the_attacks_that_they_need(small, settings, attacks):
    planned = jgnnmi.engine.membership.Study(small, jgnnmi.StudyConfig(**CELL, **settings))
    shown = {trial.name for trial in planned.trials if trial.shown}
    assert shown == {*attacks.split(), "degree"}
    assert ("untried" in planned.notes.tables()) == ("shadows" in settings)


def test_a_sound_model_passes_and_an_attack_on_a_fifth_of_the_nodes_does_not_stop_it(clean):
    summary = clean.summary.set_index("attack")
    assert not summary["tpr_at_1pct_resolved"]["mlp"] and summary["auc_high"]["mlp"] > 0.6
    assert clean.passed and cautions(clean) == []
    assert verdict(clean).startswith("The sample is too small")  # its TPR may be 0% or 6%
    assert "could not tell" in verdict(changed(clean, "leave_one_out", tpr_at_1pct=0.01))
    gates = clean.tables["gates"]
    assert set(gates["attack"][gates["figure"] == "tpr_at_1pct"]) == {"loss", "leave_one_out"}
    for figures in (
        {"auc": 0.7, "auc_high": 0.9},
        {"auc": 0.58, "auc_low": 0.52},
        {"tpr_at_1pct": 0.9, "tpr_at_1pct_low": 0.7},
    ):
        tables = changed(clean, "mlp", **figures).tables
        assert not gate_table(tables, Gates(max_auc=0.6, max_tpr=0.5).limits())["gates"][
            "passed"
        ].all()


@pytest.mark.parametrize(
    ("gate", "figures", "said"),
    [
        ({"max_tpr": 0.08}, {"tpr_at_1pct": 0.0795, "tpr_at_1pct_high": 0.12}, "more members"),
        ({"max_auc": 0.6}, {"auc": 0.55, "auc_high": 0.61, "splits": 3}, "more --splits"),
        ({"max_auc": 0.6}, {"auc": 0.55, "auc_high": np.nan}, "not shown"),
    ],
)
def test_a_gate_judges_the_interval(clean, gate, figures, said):
    gates = gate_table(changed(clean, "loss", **figures).tables, Gates(**gate).limits())["gates"]
    (row,) = gates[gates["attack"] == "loss"].itertuples()
    assert not row.passed and "not shown to be under the limit" in row.reason and said in row.reason


def test_a_gate_on_one_split_takes_its_interval_over_the_nodes(small):
    results = quick_study(small, **CELL, splits=1, max_auc=0.95)
    assert results.passed and (results.tables["gates"].eval("value_high - value") > 0.03).all()


def test_a_control_is_known_by_what_it_is(graph, harmless, clean):
    scores = 0.65 * MEMBERS + np.random.default_rng(1).normal(size=600)
    results = audit(graph, harmless, attacks={"label": lambda *_: scores}, max_auc=0.55)
    own = results.tables["gates"].set_index("attack").loc["label"]
    assert own["value"] == pytest.approx(0.67, abs=0.03) and not results.passed
    assert "gives away some" in verdict(results)
    controls = {"summary": clean.summary[clean.summary["control"]]}
    assert not gate_table(controls, {"auc": 0.9})["gates"]["passed"].any()


def test_no_attack_stands_in_for_ours_by_its_name(graph, harmless):
    fake = {"label_only": lambda logits, *_: logits[:, 0]}
    results = audit(graph, lambda *_: harmless.argmax(axis=1), attacks=fake, max_auc=0.9)
    assert not results.passed and "label_only was not run" in untried(results)[0]


@pytest.mark.parametrize(
    ("settings", "lacking"),
    [
        ({"attacks": "loss"}, "leave_one_out was not run"),
        ({"defences": "output_noise", "max_auc": 0.9}, "averaged was not run"),
        ({"defences": "label_only", "max_auc": 0.9}, "label_only was not run (it needs the model"),
    ],
)
def test_nothing_is_cleared_without_the_attacks_that_suit_it(graph, harmless, settings, lacking):
    results = audit(graph, harmless, **settings)
    assert verdict(results).startswith("There is none") and lacking in verdict(results)
    assert results.passed == ("max_auc" not in settings)


def test_a_gate_does_not_pass_a_model_whose_weights_list_its_members(small):
    results = quick_study(small, **CELL, defences="projection:4", max_auc=1)
    assert "weights of projection:4 give its members away" in results.tables["gates"]["reason"][0]
    assert not results.passed


def drifted(graph, kind):
    """The later half of the nodes have other features, on which a fixed model does worse."""
    rng, later = np.random.default_rng(0), np.arange(600) >= 300
    rows = np.eye(3)[graph.labels] @ np.eye(3, 80) * 3 + rng.normal(size=(600, 80))
    if kind == "shifted":
        rows[later] += np.r_[2.5, np.full(79, 0.3)]
    elif kind == "noisier":
        rows[later] += rng.normal(0, 1.5, (300, 80))
    else:
        rows[later, :3] = rng.normal(size=(300, 3)) + np.eye(3)[graph.labels[later]]
    return dataclasses.replace(graph, features=rows.astype(np.float32)), ~later


@pytest.mark.filterwarnings("ignore:.*unlike")
@pytest.mark.parametrize("kind", ["shifted", "noisier", "less telling"])
def test_features_that_drift_are_not_blamed_on_the_model(graph, kind):
    graph, past = drifted(graph, kind)
    shadows = {"models": "gcn", "hidden": 8, "epochs": 30, "shadows": 2, "retrainings": 0}
    settings = {"attacks": "loss,leave_one_out", "setting": "inductive"} | shadows
    results = audit(graph, lambda rows, _: rows[:, :3], members=past, **settings)
    auc = results.summary.set_index("attack")["auc"]
    assert auc["loss"] > 0.55 and auc["features"] > auc["loss"] - 0.03
    assert any("differ in their features" in caution for caution in cautions(results))
    assert "The model gives away" not in verdict(results)
    assert (
        "No gain was shown" in dict(membership_findings(results))["How much of it is the model's"]
    )


@pytest.mark.parametrize(
    ("mean", "low", "said"),
    [
        (-0.02, -0.05, "No gain was shown"),
        (0.03, -0.01, "No gain was shown"),
        (0.03, np.nan, "one split gives no interval"),
        (0.2, 0.1, "add at least 0.20 (95% interval 0.10 to"),
    ],
)
def test_a_gain_is_claimed_only_above_zero(clean, mean, low, said):
    added = clean.summary[:1].assign(added_auc=mean, added_auc_low=low, added_auc_high=0.3)
    results = jgnnmi.Results({**clean.tables, "added": added})
    assert said in dict(membership_findings(results))["How much of it is the model's"]


@pytest.mark.parametrize("auc", [0.69, 0.54])
def test_a_wide_interval_gives_no_verdict_either_way(clean, auc):
    said = verdict(changed(clean, "loss", auc=auc, auc_low=0.38, auc_high=1.0))
    assert said.startswith("The sample is too small") and "(likely 38% to 100%)" in said


def compare(*folders):
    return jgnnmi.compare(jgnnmi.CompareConfig(results=folders))


def test_noise_on_the_outputs_is_not_said_to_leak_less(small, tmp_path):
    cell = {"samplers": "random", "edge_access": "no_graph", "splits": 4, "shadows": 4}
    cell |= {"hidden": 32, "epochs": 200}  # sure enough of itself to outlast the noise
    noisy = {"defences": "output_noise:3"}
    for name, settings in {
        "before": {"attacks": None},
        "after": {"attacks": None, **noisy},
        "weak": {"attacks": "leave_one_out,learned", **noisy},
    }.items():
        quick_study(small, tmp_path / name, **cell, **settings)
    for name, why in ("after", "averaged gets an AUC of 0."), ("weak", "averaged was not run"):
        results = compare(tmp_path / "before", tmp_path / name)
        assert results.tables["verdicts"]["effect"].item() == "cannot be judged"
        assert "weights is not held by output_noise:3" in results.tables["understated"].to_csv()
        assert why in " ".join(text for _, text in comparison_in_short(results))


def test_a_comparison_goes_by_the_strongest_attack_and_keeps_caveats(graph, harmless, tmp_path):
    def folder(name, first, second, attacks=("leave_one_out",)):
        noise = np.random.default_rng(1).normal(size=(2, 600))
        own = {"first": lambda *_: first * MEMBERS + noise[0]}
        own |= {"second": lambda *_: second * MEMBERS + noise[1]}
        audit(graph, harmless, tmp_path / name, attacks=own | {name: name for name in attacks})
        return tmp_path / name

    before = folder("before", 2, 2)
    for after, effect in {
        folder("one", 0, 2): "no clear difference",
        folder("both", 0, 0.5): "leaks less",
        folder("weak", 0, 0.5, ()): "cannot be judged",
    }.items():
        results = compare(before, after)
        assert results.tables["verdicts"]["effect"].item() == effect
    assert "weak may be larger: the attack leave_one_out" in next(comparison_in_short(results))[1]


def test_a_folder_of_an_earlier_release_keeps_its_caveats():
    old = jgnnmi.load_results(Path(__file__).parents[1] / "stored/study_format_1")
    weak = jgnnmi.Results({"summary": pd.DataFrame({"attack": ["mlp", "degree"]})})
    assert untried(old) == untried(weak) == ["only weaker attacks ran (leave out --attacks)"]
    note = "the defence rounding:1 was not attacked in its own terms, which understates its leak"
    assert untried(jgnnmi.Results({"summary": pd.DataFrame({"attack": ["learned"]})}, (note,)))


def test_in_an_earlier_folder_a_name_that_is_ours_today_is_the_users_own_attack():
    summary = pd.DataFrame({"attack": ["features", "leave_one_out", "degree"]})
    assert list(is_control(summary)) == [False, False, True]
    assert untried(jgnnmi.Results({"summary": summary}))
