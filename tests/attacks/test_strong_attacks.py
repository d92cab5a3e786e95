"""`guided`, the attacks on labels and on repeated queries, `strongest`, and the probabilities."""

import dataclasses

import numpy as np
import pandas as pd
import pytest
import scipy.special
from helpers import assert_legible, dense, quick_study

import jgnnmi
from jgnnmi import AuditConfig, InputError
from jgnnmi.attacks import (
    Attack,
    AveragedAttack,
    GuidedAttack,
    InformedGBASE,
    LabelOnlyAttack,
    guided,
)
from jgnnmi.attacks.rounds import Sums, against_shadows, stratified_members
from jgnnmi.engine.attack_tables import strongest_runs
from jgnnmi.metrics.probability import membership_chances
from jgnnmi.results.tables import CELL
from jgnnmi.splits import SAMPLERS

pytestmark = pytest.mark.filterwarnings("ignore:.*(no better than guessing|its own members|unlike)")
ONE_CELL = {"samplers": "random", "edge_access": "all_edges", "attack_splits": 1}
BRIEF = [GuidedAttack(rounds=2), LabelOnlyAttack(queries=8), AveragedAttack(repeats=1)]


@pytest.fixture(autouse=True)
def brief_networks(monkeypatch):
    monkeypatch.setattr(guided, "_STEPS", 300)


@pytest.fixture(scope="module")
def wide():
    return jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=200))


def ridge(features, edges, labels):
    """A training function that leaks, and is quick."""
    rows = features[labels >= 0]
    gram = rows.T @ rows + np.eye(rows.shape[1])
    weights = np.linalg.solve(gram, rows.T @ np.eye(3)[labels[labels >= 0]])
    return lambda features, edges: 4 * features @ weights


def audited(graph, attacks, train=ridge, model_of=lambda model: model, **settings):
    members = np.random.default_rng(0).permutation(graph.num_nodes) < graph.num_nodes // 2
    model = model_of(train(dense(graph.features), None, np.where(members, graph.labels, -1)))
    settings = {"setting": "transductive", "attack_splits": 1, "degree_control": False} | settings
    return jgnnmi.audit(
        graph, members, model, AuditConfig(attacks=attacks, **settings), train=train
    )


def aucs(results):
    return results.summary.set_index("attack")["auc"]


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
        return ridge(*given)

    results = audited(wide, "guided", counted, shadows=48, retrainings=0)
    assert len(trainings) == 1 + 48 + 2 + 1  # the model, its shadows, their check, a blind one
    assert results.summary[["shadows", "queries"]].to_numpy().tolist() == [[48, 7]]
    assert abs(aucs(audited(wide, "guided,blind", shadows=16))["blind"] - 0.5) < 0.07
    assert aucs(results)["guided"] > aucs(audited(wide, "lira", shadows=48))["lira"] + 0.03


def test_no_attack_knows_the_members_that_it_is_scored_against(small):
    """The same model under two claims of who its members were."""
    model = ridge(dense(small.features), None, np.where(np.arange(200) < 100, small.labels, -1))
    config = AuditConfig(
        attacks=[*BRIEF, InformedGBASE(masks=1)],
        layers=1,
        shadows=16,
        setting="transductive",
        save_scores=True,
    )
    config = dataclasses.replace(config, degree_control=False, attack_splits=1)
    first, second = (
        jgnnmi.audit(small, claimed, model, config, train=ridge).tables["scores"]
        for claimed in (np.arange(200) < 100, np.arange(200) % 2 == 0)
    )
    np.testing.assert_array_equal(first["score"], second["score"])


def test_an_untrained_model_shows_no_member(wide):
    def untrained(*_):
        weights = rng.normal(size=(200, 3))
        return lambda features, edges: features @ weights

    rng = np.random.default_rng(0)
    assert (abs(aucs(audited(wide, BRIEF, untrained, shadows=16)) - 0.5) < 0.07).all()


def test_guided_runs_under_a_biased_sampler_and_its_shadows_keep_as_many_edges(small):
    settings = {"samplers": "snowball", "edge_access": "orig", "splits": 1, "attack_splits": 1}
    results = quick_study(small, attacks="guided", shadows=16, **settings)
    assert aucs(results)["guided"] > 0.7
    sampler, rng = SAMPLERS["snowball"], np.random.default_rng(0)
    drawn = sampler(rng, small, 100)
    assert len(sampler.split_of(rng, small, drawn.members).edges) == pytest.approx(
        len(drawn.edges), rel=0.25
    )


def test_an_attack_of_ones_own_gets_shadows_on_the_members_that_it_chooses(small):
    class Chooser(Attack):
        fewest_shadows, trains_shadows = 2, True

        def prepare(self, knowledge):
            (shadow,) = knowledge.train_shadows([small.labels == 1], ())
            assert (shadow.outputs.logits.argmax(axis=1) == 1).mean() > 0.9
            with pytest.raises(InputError, match="Boolean mask"):
                knowledge.train_shadows([np.arange(5)], ())
            return lambda outputs: outputs.logits[:, 0]

    assert quick_study(small, attacks=Chooser(), shadows=2, **ONE_CELL).runs["auc"].notna().all()


def test_label_only_reads_nothing_but_the_class_and_beats_one_look_at_it(wide):
    def one_hot(features, edges, labels):
        model = ridge(features, edges, labels)
        return lambda *query: 9 * np.eye(3)[model(*query).argmax(axis=1)]

    attack = LabelOnlyAttack(queries=64)
    hard, soft = audited(wide, [attack, "learned"], one_hot), audited(wide, attack)
    assert aucs(hard)["label_only"] == aucs(soft)["label_only"] > aucs(hard)["learned"] + 0.03
    assert soft.summary["queries"].item() == 1 + 16


@pytest.mark.parametrize("kernels", ["on", "off"])
def test_a_query_hides_the_features_that_it_says(kernels):
    class Hiding(Attack):
        def prepare(self, knowledge):
            def score(outputs):
                alone = outputs.graph.induced(np.zeros(200, bool))
                masks = np.arange(400) < np.array([[400], [0], [200]])
                asked = [alone, *(dataclasses.replace(alone, kept_features=m) for m in masks)]
                plain, every, none, half = outputs.ask(asked)
                np.testing.assert_allclose(every, plain, atol=1e-5)
                np.testing.assert_allclose(none, none[[0] * 200], atol=1e-5)
                assert np.abs(half - plain).max() > 0.1 < np.abs(half - none).max()
                return plain[:, 0]

            return score

    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=400))
    results = quick_study(graph, attacks=Hiding(), splits=1, kernels=kernels, **ONE_CELL)
    assert results.runs["auc"].notna().all()


def test_averaging_sees_through_noise_on_the_answers(wide):
    attacks = [AveragedAttack(repeats=16), "learned"]
    found = aucs(audited(wide, attacks, defences="output_noise:3", edge_access="no_graph"))
    assert found["averaged"] > found["learned"] + 0.05


def test_every_repeated_query_has_its_own_noise_and_is_charged(small):
    class Repeating(Attack):
        def prepare(self, knowledge):
            def score(outputs):
                asked = [dataclasses.replace(outputs.graph, repeat=each) for each in (0, 1, 1, 2)]
                first, second, same, _ = outputs.ask(asked)
                assert (second == same).all() and (second != first).any()
                return first[:, 0]

            return score

    quick = {"models": "gap_edp", "encoder": False, "hops": 1, "epochs": 20}
    runs = quick_study(small, attacks=Repeating(), splits=1, **ONE_CELL | quick).runs
    assert runs["queries"].item() == 3
    config = jgnnmi.LinkConfig(
        attacks="influence,averaged", repeats=1, probed_edges=30, epsilons=8, **quick
    )
    once, averaged = jgnnmi.infer_links(small, config).summary.iloc[:2].to_dict("records")
    assert averaged["queries"] == 8 * once["queries"] and averaged["auc"] > once["auc"]
    assert averaged["epsilon_spent"] > 4 * once["epsilon_spent"]


def test_informed_masks_make_gbase_no_weaker(small):
    attacks = [kind(masks=2) for kind in (jgnnmi.attacks.GBASE, jgnnmi.attacks.InformedGBASE)]
    found = aucs(quick_study(small, attacks=attacks, shadows=4, splits=1, **ONE_CELL))
    assert found["gbase"] != found["gbase_informed"] > max(0.55, found["gbase"] - 0.03)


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


def test_strongest_runs_what_the_inputs_allow(small, wide, tmp_path):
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

    one = audited(wide, "strongest", shadows=4).summary.set_index("attack")
    assert "guided" not in one.index and one["chosen"]["strongest"] != "mlp"
    assert one["auc"]["strongest"] == pytest.approx(one["auc"].drop("strongest").max(), abs=0.03)
    members = np.arange(200) < 100
    alone = jgnnmi.audit(small, members, np.eye(3)[small.labels], AuditConfig(attacks="strongest"))
    assert set(aucs(alone).index) >= {"strongest", "mlp", "loss"} and "lira" not in aucs(alone)


def test_probabilities_are_bayes_rule_with_the_prior():
    rng = np.random.default_rng(0)
    prior = rng.choice([0.1, 0.6], 20_000)
    members = rng.random(20_000) < prior
    scores = rng.normal(size=20_000) + 1.5 * members
    exact = scipy.special.expit(scipy.special.logit(prior) + 1.5 * (scores - 0.75))
    assert np.abs(membership_chances(np.exp(scores), prior, members) - exact).mean() < 0.015
    blind = membership_chances(rng.normal(size=20_000), prior, members)
    np.testing.assert_allclose(blind, prior, atol=0.1)
