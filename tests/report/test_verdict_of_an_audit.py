"""What the first screen says of an audit, given its figures."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
from helpers import (
    MEMBERS,
    default_audit,
    leaking,
    verdict,
    with_figures,
)

import jgnnmi
from jgnnmi.report.cautions import cautions
from jgnnmi.report.membership_findings import membership_findings
from jgnnmi.report.verdict import membership_in_short

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


def test_an_audit_says_what_its_interval_covers_and_how_other_trainings_differ(small, tmp_path):
    shadows = {"models": "gcn", "hidden": 8, "epochs": 30, "shadows": 2, "setting": "inductive"}
    results = default_audit(
        small, leaking(small, MEMBERS), out=tmp_path, attacks="loss", report=True, **shadows
    )
    cell, (others,) = results.summary.iloc[0], results.tables["retrained"].itertuples()
    assert cell["auc_low"] < cell["auc"] < cell["auc_high"] < cell["auc"] + 0.1
    assert others.trainings == 4 and others.auc_min < others.auc < others.auc_max
    page = (tmp_path / "report.html").read_text()
    assert "It does not cover training the model" in page
    assert f"exposed {others.tpr_at_1pct_min:.0%} to {others.tpr_at_1pct_max:.0%}" in page


def test_the_first_screen_names_who_is_exposed_in_plain_words(tmp_path):
    name = "Patients who were admitted to the oncology ward overnight"
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=10))
    graph = dataclasses.replace(graph, class_names=["a", name, "c"])
    exposed = (np.arange(600) % 2 == 0) & (graph.labels == 1)
    results = default_audit(
        graph, leaking(graph, 20 * exposed), attacks="loss,leave_one_out", out=tmp_path, report=True
    )
    findings = dict(membership_in_short(results))
    assert findings["Who is most exposed"].startswith(f"Members of the class {name}: 100% of them")
    assert not {"cell", "cells", "control", "learner"} & set(" ".join(findings.values()).split())
    page = (tmp_path / "report.html").read_text()
    assert page.index("The AUC is how") < page.index('id="tradeoff"') < page.index("In more detail")
    assert page.count("The AUC is how") == 1
    assert "gap_against_advantage" not in page and "Equation 8" not in page
    for plot in (jgnnmi.report.plot_risk, jgnnmi.report.plot_class_coverage):
        texts = [text.get_text() for axes in plot(results).axes for text in axes.texts]
        assert name in " ".join(texts).replace("\n", " ")
    fair = dict(
        membership_in_short(default_audit(graph, leaking(graph, 0), attacks="loss,leave_one_out"))
    )
    assert fair["Who is most exposed"].startswith("No group")


@pytest.mark.parametrize(("low", "verdict"), [(0.15, "away much"), (0.0, "could not tell")])
def test_an_attack_with_a_lower_auc_may_expose_more(small, low, verdict):
    results = default_audit(small, leaking(small, 0), attacks="loss,leave_one_out,stand_in")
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
def test_features_that_drift_are_not_blamed_on_the_model(medium, kind):
    graph, past = drifted(medium, kind)
    shadows = {"models": "gcn", "hidden": 8, "epochs": 30, "shadows": 2, "retrainings": 0}
    settings = {"attacks": "loss,leave_one_out", "setting": "inductive"} | shadows
    results = default_audit(graph, lambda rows, _: rows[:, :3], members=past, **settings)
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
    said = verdict(with_figures(clean, "loss", auc=auc, auc_low=0.38, auc_high=1.0))
    assert said.startswith("The sample is too small") and "(95% interval 0.38 to 1.00)" in said
