"""What must hold for every attack."""

import dataclasses

import numpy as np
import pytest
from helpers import (
    MEMBERS,
    aucs,
    audit_of_training,
    dense,
    mild_ridge,
    noise_graph,
    quick_audit,
    ridge,
    ring,
)

import jgnnmi
from jgnnmi import AuditConfig
from jgnnmi.attacks import (
    GBASE,
    AveragedAttack,
    GuidedAttack,
    InformedGBASE,
    LabelOnlyAttack,
    guided,
)
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.engine import attack_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*(no better than guessing|its own members|unlike)")


# test_strong_attacks.py, test_stand_in.py and test_weights.py have such tests for these.
SLOW = ("gbase_informed", "guided", "label_only", "averaged", "strongest", "stand_in", "weights")
QUICK = [name for name in ATTACKS if name not in (*SLOW, "popularity", "size")]  # see tests/tasks
BRIEF = [GuidedAttack(rounds=2), LabelOnlyAttack(queries=8), AveragedAttack(repeats=1)]


@pytest.fixture(scope="module")
def logits(small):
    features = small.features.toarray()
    return ridge(features, None, np.where(MEMBERS, small.labels, -1))(features, None)


def test_no_shadow_attack_sees_the_targets_membership(small, logits, monkeypatch):
    small = ring(small)  # on which `gbase` needs few queries
    found, figures = [], attack_rows.heldout_advantage
    monkeypatch.setattr(
        attack_rows, "heldout_advantage", lambda s, *rest: found.append(s) or figures(s, *rest)
    )
    names = [name for name in QUICK if ATTACKS[name].fewest_shadows]
    scores = []
    for members in (MEMBERS, np.random.default_rng(0).permutation(MEMBERS)):
        found.clear()
        quick_audit(
            small, lambda *_: logits, members, train=ridge, attacks=names, shadows=4, layers=1
        )
        scores.append(found[: len(names)])
    np.testing.assert_array_equal(*scores)


def test_against_a_model_that_ignores_its_training_data_every_attack_is_at_chance(optimised):
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=2500, classes=3, features=20, mean_degree=1))
    rng = np.random.default_rng(0)

    def train(*_):
        weights = rng.normal(size=(20, 3))
        return lambda features, edges: (
            features @ weights + np.bincount(edges[0], minlength=2500)[:, None] * weights[0]
        )

    attacks = [GBASE(masks=1) if name == "gbase" else name for name in QUICK]
    members = rng.permutation(2500) < 1250
    settings = {"attacks": attacks, "shadows": 4, "scored_share": 0.7, "layers": 1}
    summary = quick_audit(graph, train(), members, train=train, **settings).summary
    assert set(summary["attack"]) == set(QUICK)
    assert (summary["auc"] - 0.5).abs().max() < 0.046  # 3.3 standard errors


@pytest.fixture(autouse=True)
def brief_networks(monkeypatch):
    monkeypatch.setattr(guided, "_STEPS", 300)


@pytest.mark.parametrize(
    ("attacks", "shadows"), [(BRIEF[:1], 16), ([*BRIEF[1:], InformedGBASE(masks=1)], 4)]
)
def test_no_attack_knows_the_members_that_it_is_scored_against(small, attacks, shadows):
    """The same model under two claims of who its members were."""
    model = mild_ridge(
        dense(small.features), None, np.where(np.arange(200) < 100, small.labels, -1)
    )
    small = ring(small)  # on which `gbase_informed` needs few queries
    config = AuditConfig(
        attacks=attacks,
        layers=1,
        shadows=shadows,
        retrainings=0,
        setting="transductive",
        save_scores=True,
    )
    config = dataclasses.replace(config, degree_control=False, attack_splits=1)
    first, second = (
        jgnnmi.audit(small, claimed, model, config, train=mild_ridge).tables["scores"]
        for claimed in (np.arange(200) < 100, np.arange(200) % 2 == 0)
    )
    np.testing.assert_array_equal(first["score"], second["score"])


def test_an_untrained_model_shows_no_member(wide):
    def untrained(*_):
        weights = rng.normal(size=(200, 3))
        return lambda features, edges: features @ weights

    rng = np.random.default_rng(0)
    for attacks, shadows in ((BRIEF[:1], 16), (BRIEF[1:], 4)):
        found = aucs(audit_of_training(wide, attacks, untrained, shadows=shadows))
        assert (abs(found - 0.5) < 0.07).all()


@pytest.mark.parametrize("spoiled", [0, 1], ids=["the target", "a shadow"])
def test_one_wild_logit_leaves_every_attack_as_strong(spoiled):
    graph, rng = noise_graph([200, 200, 200]), np.random.default_rng(0)
    members = rng.random((9, 600)) < 0.5
    logits = rng.normal(size=(9, 600, 3)) + np.eye(3)[graph.labels] * (2 + 2 * members[..., None])
    config = AuditConfig(attacks="loss,lira,lira_offline,base,rmia,learned", degree_control=False)

    def figures():
        saved = {"shadow_logits": logits[1:], "shadow_members": members[1:]}
        results = jgnnmi.audit(graph, members[0], logits[0], config, **saved)
        return results.summary["auc"].to_numpy()

    usual = figures()
    logits[spoiled, 7, 0] = 1e6
    assert usual[:6].min() > 0.75
    np.testing.assert_allclose(figures(), usual, atol=0.012)
