"""`guided`, and the attacks that make one answer of many queries."""

import numpy as np
import pytest
from helpers import aucs, audit_of_training, mild_ridge, quick_study

from jgnnmi.attacks import (
    AveragedAttack,
    LabelOnlyAttack,
    guided,
)
from jgnnmi.attacks.rounds import Sums, against_shadows, stratified_members
from jgnnmi.splits import SAMPLERS

pytestmark = pytest.mark.filterwarnings("ignore:.*(no better than guessing|its own members|unlike)")


@pytest.fixture(autouse=True)
def brief_networks(monkeypatch):
    monkeypatch.setattr(guided, "_STEPS", 300)


def test_each_shadow_has_the_same_size_and_each_node_its_share():
    chances = np.tile([0.05, 0.3, 0.7, 0.95], 250)
    members = stratified_members(np.random.default_rng(0), chances, 40, 500)
    assert (members.sum(axis=1) == 500).all()
    np.testing.assert_allclose(members.mean(axis=0), chances, atol=0.08)


def test_a_shadow_is_judged_as_a_target_would_be_without_it():
    rng = np.random.default_rng(0)
    members, classes = rng.random((9, 400)) < 0.5, np.ones((400, 1), bool)
    signals = rng.normal(size=(10, 400)) + np.r_[members, members[:1]]
    inside, _ = against_shadows(signals, members, classes, Sums())
    outside, _ = against_shadows(signals[[*range(1, 9), 0]], members[1:], classes, Sums())
    np.testing.assert_allclose(inside[:, 0], outside[:, -1], atol=0.15)
    flipped = np.r_[~members[:1], members[1:]]
    again, _ = against_shadows(signals, flipped, classes, Sums())
    assert np.abs(again[:, 0] - inside[:, 0]).mean() < 0.1  # through what is pooled alone


def test_guided_beats_independent_shadows_and_finds_nothing_in_a_blind_model(wide):
    trainings = []

    def counted(*given):
        trainings.append(1)
        return mild_ridge(*given)

    results = audit_of_training(wide, "guided", counted, shadows=48)
    assert len(trainings) == 1 + 48  # the model and its shadows
    assert results.summary[["shadows", "queries"]].to_numpy().tolist() == [[48, 1]]
    assert abs(aucs(audit_of_training(wide, "guided,blind", shadows=16))["blind"] - 0.5) < 0.07
    assert (
        aucs(results)["guided"] > aucs(audit_of_training(wide, "lira", shadows=48))["lira"] + 0.03
    )


def test_guided_runs_under_a_biased_sampler_and_its_shadows_keep_as_many_edges(small):
    settings = {"samplers": "snowball", "edge_access": "orig", "splits": 1, "attack_splits": 1}
    results = quick_study(small, attacks="guided", shadows=16, **settings)
    assert aucs(results)["guided"] > 0.7
    sampler, rng = SAMPLERS["snowball"], np.random.default_rng(0)
    drawn = sampler(rng, small, 100)
    assert len(sampler.split_of(rng, small, drawn.members).edges) == pytest.approx(
        len(drawn.edges), rel=0.25
    )


def test_label_only_reads_nothing_but_the_class_and_beats_one_look_at_it(wide):
    def one_hot(features, edges, labels):
        model = mild_ridge(features, edges, labels)
        return lambda *query: 9 * np.eye(3)[model(*query).argmax(axis=1)]

    attack = LabelOnlyAttack(queries=64)
    hard, soft = (
        audit_of_training(wide, [attack, "learned"], one_hot),
        audit_of_training(wide, attack),
    )
    assert aucs(hard)["label_only"] == aucs(soft)["label_only"] > aucs(hard)["learned"] + 0.03
    assert soft.summary["queries"].item() == 1 + 16


def test_averaging_sees_through_noise_on_the_answers(wide):
    attacks = [AveragedAttack(repeats=16), "learned"]
    found = aucs(
        audit_of_training(wide, attacks, defences="output_noise:3", edge_access="no_graph")
    )
    assert found["averaged"] > found["learned"] + 0.05
