"""Which attacks and controls are run, and what is said of a needed one that is not."""

import dataclasses

import numpy as np
import pytest
from helpers import (
    ONE_VIEW,
    default_audit,
    noise_graph,
    quick_study,
    verdict,
)
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi import AuditConfig, InputError, StudyConfig
from jgnnmi.attacks import ATTACKS
from jgnnmi.commands.study import plan_study
from jgnnmi.report.cautions import cautions
from jgnnmi.report.membership_findings import membership_findings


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
    planned = plan_study(small, StudyConfig(**ONE_VIEW, **settings))
    shown = {trial.name for trial in planned.measurement.attacks.trials if trial.shown}
    assert shown == {*attacks.split(), "degree"}
    assert ("untried" in planned.notes.tables()) == ("shadows" in settings)


@pytest.mark.parametrize("name", ["label_only", "label", "Guided", "strongest"])
def test_no_attack_stands_in_for_ours_by_its_name(name):
    with pytest.raises(InputError, match=f"{name} is a built-in attack"):
        AuditConfig(attacks={name: lambda logits, *_: logits[:, 0]})


@pytest.mark.parametrize(
    ("settings", "lacking"),
    [
        ({"attacks": "loss"}, "leave_one_out was not run"),
        ({"defences": "output_noise", "max_auc": 0.9}, "averaged was not run"),
        ({"defences": "label_only", "max_auc": 0.9}, "label_only was not run (it needs the model"),
    ],
)
def test_nothing_is_cleared_without_the_attacks_that_suit_it(medium, harmless, settings, lacking):
    results = default_audit(medium, harmless, **settings)
    assert verdict(results).startswith("No verdict") and lacking in verdict(results)
    assert results.passed == ("max_auc" not in settings)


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


def test_a_control_under_another_name_is_still_a_control(small):
    summary = quick_study(small, attacks={"mine": ATTACKS["degree"]}, splits=1).summary
    assert summary.loc[summary["attack"] == "mine", "control"].all()


def test_too_few_shadows_are_refused(small):
    with pytest.raises(InputError, match="learned needs at least 4 shadows"):
        jgnnmi.study(small, StudyConfig(attacks="learned", shadows=2))
