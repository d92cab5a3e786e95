"""`harden` on a user's own training keeps to a few of its runs, and hands the result back."""

import dataclasses
import runpy
from pathlib import Path

import numpy as np
import pytest
import sklearn.metrics
from helpers import ridge

import jgnnmi
from jgnnmi import InputError
from jgnnmi.defences import Defence, NoisyTraining
from jgnnmi.engine import attack_plan, stand_ins
from jgnnmi.hardening import search
from jgnnmi.methods import GraphSAGEMethod
from jgnnmi.metrics.utility import UTILITIES
from jgnnmi.report.change_findings import hardening_findings, hardening_in_short

pytestmark = pytest.mark.filterwarnings("ignore:the shadows do not visibly")


@pytest.fixture
def quick_attacks(monkeypatch):
    monkeypatch.setattr(search, "_ATTACKS", ("loss",))
    monkeypatch.setattr(search, "_CONFIRMING", ("strongest",))
    monkeypatch.setattr(attack_plan, "_STRONGEST_AMONG", ("loss", "lira", "guided"))
    monkeypatch.setattr(jgnnmi.attacks.GuidedAttack, "fewest_shadows", 10**6)
    monkeypatch.setattr(attack_plan, "_required", lambda *_: [])
    monkeypatch.setattr(jgnnmi.attacks.StandInAttack, "needs_task", jgnnmi.tasks.MultiLabel)


def harden(graph, runs, out=None, **settings):
    def train(features, edges, labels, epochs=100):
        runs.append(epochs)
        return ridge(features, edges, labels) if epochs > 50 else lambda x, _: x[:, :3]

    usual = {"model_access": "queries", "max_accuracy_loss": 0.1, "report": False, "shadows": 16}
    config = jgnnmi.HardenConfig(**usual | settings, train_name="mine")
    return jgnnmi.harden(graph, config, train=train, out=out)


@pytest.mark.parametrize("budget", [None, 21])
def test_it_keeps_to_its_trainings_and_says_how_sure_it_is(wide, quick_attacks, tmp_path, budget):
    runs, defences = [], "early_stopping:10,distillation,noisy_training:0.5:2:2"
    results = harden(wide, runs, tmp_path, defences=defences, max_trainings=budget)
    assert (budget or 30) / 2 <= len(runs) <= (budget or 30)
    notes = " ".join(results.notes)
    assert f"it ran your training {len(runs)} times" in notes
    assert "distillation:4 was left out: confirming it needs max_trainings=" in notes
    assert results.recommended == jgnnmi.load_results(tmp_path).recommended
    assert results.recommended == NoisyTraining(0.5, 2, 2)
    rows = results.summary.set_index("defence")
    assert rows["on_stand_in"].tolist() == [False, True, False]
    best = rows.iloc[-1]
    assert best["utility_loss_low"] < best["utility_loss"] < best["utility_loss_high"]
    assert (
        "defend(train, results.recommended)" in dict(hardening_in_short(results))["What to do next"]
    )
    assert "Only the confirmed rows are from your own" in " ".join(
        dict(hardening_findings(results)).values()
    )


def test_what_helps_only_the_stand_in_is_not_recommended(wide, quick_attacks, monkeypatch):
    (only,) = stand_ins.RECIPES
    monkeypatch.setitem(stand_ins.RECIPES, only, GraphSAGEMethod(epochs=60, dropout=0.7))
    runs = []
    results = harden(wide, runs, defences="early_stopping:3", max_accuracy_loss=0.3)
    row = results.summary.iloc[1]
    assert row["stage"] == "confirmed" and row["auc_change"] < 0 and not row["within_loss"]
    assert results.recommended is None and len(runs) == 30 and runs.count(3) == 13


def test_it_judges_by_the_utility_that_is_given(wide, quick_attacks):
    def dislikes_small_logits(logits, labels):
        return float(np.abs(logits).mean())

    given = {"defences": "noisy_training:0.5:2:2", "max_trainings": 21}
    assert harden(wide, [], utility=dislikes_small_logits, **given).recommended is None
    results = harden(wide, [], utility="auc", **given)
    best = results.summary.iloc[1]
    assert best["recommended"] and best["utility"] > best["test_acc"]
    assert "It was judged by auc" in dict(hardening_in_short(results))["What to do next"]


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.1, 0.9), (0.5, 0.3, 0.2)])
def test_the_utilities_are_scikit_learns(shares):
    rng = np.random.default_rng(0)
    labels = rng.choice(len(shares), 300, p=shares)
    wanted = np.eye(len(shares))[labels]
    logits = wanted + rng.normal(size=wanted.shape)
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    positive = slice(None) if len(shares) > 2 else int(shares[0] == 0.5)
    expected = {
        "accuracy": sklearn.metrics.accuracy_score(labels, logits.argmax(axis=1)),
        "balanced_accuracy": sklearn.metrics.balanced_accuracy_score(labels, logits.argmax(axis=1)),
        "auc": sklearn.metrics.roc_auc_score(wanted, chances),
        "average_precision": sklearn.metrics.average_precision_score(
            wanted[:, positive], chances[:, positive]
        ),
    }
    assert {name: each(logits, labels) for name, each in UTILITIES.items()} == pytest.approx(
        expected
    )


def test_a_dry_run_trains_once_and_what_cannot_be_screened_is_refused(wide, quick_attacks):
    @dataclasses.dataclass(frozen=True)
    class OnTheHost(Defence):
        def predict(self, method, weights, query, cache=None):
            return np.asarray(method.predict(weights, query))

    runs = []
    assert harden(wide, runs, dry_run=True).summary["trainings"].item() == 30 and len(runs) == 1
    with pytest.raises(InputError, match="cannot be screened on a stand-in; give a max_trainings"):
        harden(wide, runs, defences=[OnTheHost()])
    with pytest.raises(InputError, match="give train, the function that trains it"):
        jgnnmi.harden(wide, model=ridge)


def test_the_example_audits_hardens_and_serves_without_jax(optimised):
    pytest.importorskip("torch_geometric", reason="needs the oracle extra: make oracle")
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "harden_pyg.py"))
    before, after = (found[name].summary.set_index("attack") for name in ("before", "after"))
    assert after["auc"]["stand_in"] < before["auc"]["stand_in"] - 0.1
    assert found["accuracy"] == pytest.approx(after["test_acc"]["loss"], abs=0.003)
    assert found["accuracy"] > before["test_acc"]["loss"] - 0.05
    rows = found["results"].summary.query("stage == 'confirmed'")
    assert rows[["auc_with_queries", "auc_with_weights"]].notna().all(axis=None)
