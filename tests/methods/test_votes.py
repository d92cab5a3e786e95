"""Votes and ProGAP: what they send, what they keep, and whose labels a query reads."""

import dataclasses
import json
from pathlib import Path

import dp_accounting
import jax
import numpy as np
import pandas as pd
import pytest
from helpers import LIGHT_GAP, build_method, dense, heeded, quick_study

import jgnnmi
from jgnnmi import InputError, PredictConfig, TrainConfig
from jgnnmi.data.schema import CLASS_FILTER, CLASSES
from jgnnmi.methods import prepare_query, prepare_training
from jgnnmi.methods.ballots import ballots, largest_guess_scale
from jgnnmi.nn import to_jraph
from jgnnmi.nn.sparse import NudgedRow, PickedRows, SparseMatrix, row_squares
from jgnnmi.privacy import Budget, FavouringSum, NoisySum, Sizes, not_covered

pytestmark = pytest.mark.filterwarnings("ignore:.*no better than guessing")
TRAINED = np.arange(200) < 150


@pytest.fixture(scope="module")
def linked():
    """Its features say nothing, and its edges nearly all."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=200)
    linked = rng.random((200, 200)) < np.where(labels == labels[:, None], 0.4, 0.01)
    features, edges = rng.normal(size=(200, 4)), np.argwhere(np.triu(linked, 1))
    return jgnnmi.Graph(features=features, labels=labels, edges=edges, class_names=["a", "b", "c"])


def fitted(name, graph, budget=None, **settings):
    method = build_method(name, 3, {"epochs": 20} | settings)
    prepared = prepare_training(method, graph, TRAINED, budget=budget, seed=0)
    return method, prepared, jax.jit(method.fit)(prepared.training)


def test_a_label_has_norm_one_a_posterior_less_and_a_blind_guess_none():
    logits = np.array([[9.0, 0, 0], [9, 0, 0], [1, 0, 0], [2, 2, 2]])
    sent = ballots(logits, np.array([2, -1, -1, -1]))
    np.testing.assert_allclose(sent[0], np.array([-1, -1, 2]) / 6**0.5, atol=1e-6)
    assert (np.diff(np.linalg.norm(sent, axis=1)) < 0).all() and np.abs(sent[3]).max() < 1e-6
    assert not ballots(np.zeros((2, 1)), np.array([0, -1])).any()


@pytest.mark.parametrize("classes", [2, 3, 40])
@pytest.mark.parametrize("distance", [1, 1.5**0.5])
def test_the_farthest_guess_is_as_far_from_a_label_as_is_allowed(classes, distance):
    logits = np.r_[99 * np.eye(classes), np.random.default_rng(0).normal(0, 3, (200, classes))]
    guesses = ballots(logits, guess_scale=largest_guess_scale(classes, distance))
    labels = ballots(logits[:classes], np.arange(classes))
    assert np.linalg.norm(guesses[:, None] - labels, axis=2).max() == pytest.approx(distance)


@pytest.mark.parametrize(("rule", "classes"), [("balanced", 2), ("balanced", 5), ("cut", 2)])
def test_a_withheld_label_moves_a_stars_sums_by_no_more_than_is_accounted(
    rule, classes, monkeypatch
):
    """The centre's features are those of the isolated nodes, which are all of class 1."""
    sums, once = [], NoisySum.once

    def without_noise(mechanism, key, rows, graph):
        sums.append(once(mechanism.replace(noise_std=0.0), key, rows, graph))
        return sums[-1]

    monkeypatch.setattr(NoisySum, "once", without_noise)
    rows = np.arange(100)
    labels = np.select([rows == 0, rows <= 60], [0, -1], 1)
    edges = np.c_[np.zeros(60, int), 1 + np.arange(60)]
    star = jgnnmi.Graph(features=np.ones((100, 2)), labels=labels, edges=edges)
    method = build_method("votes_ndp", classes, {"degree_rule": rule, "epochs": 20})
    prepared = prepare_training(method, star, labels >= 0, budget=Budget(30, 1e-5), seed=0)
    model = method.fit(prepared.training)
    assert prepared.guarantee.covers_withheld_labels
    for known in (labels >= 0, labels > 0):
        query = prepare_query(method, star, prepared.guarantee, known_labels=known)
        method.predict(model.weights, query)

    in_training, voting, withheld = sums[::2]
    np.testing.assert_allclose(in_training, voting, atol=1e-5)
    np.testing.assert_array_equal(voting[0], withheld[0])
    moved = np.linalg.norm(voting - withheld) / prepared.guarantee.mechanisms["votes"].sensitivity
    assert 0.9 < moved <= 1 + 1e-6


@pytest.mark.usefixtures("optimised")
def test_the_withheld_labels_canary_finds_whole_guesses_and_not_scaled_ones():
    class WholeGuesses(jgnnmi.methods.NodePrivateVotes):
        def fit(self, run):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr("jgnnmi.methods.node_votes.largest_guess_scale", lambda *_: 1.0)
                return super().fit(run)

    models = {"scaled": jgnnmi.methods.NodePrivateVotes(), "whole": WholeGuesses()}
    config = jgnnmi.VerifyConfig(models=models, checks="label", max_degree=60, trials=1000)
    scaled, whole = jgnnmi.verify(config).summary.itertuples()
    assert (scaled.verdict, whole.verdict) == ("no violation found", "violated")
    assert 3 < scaled.epsilon_lower < 8 < whole.epsilon_lower


def test_a_model_that_sent_whole_guesses_still_does_and_claims_no_withheld_label(linked):
    stored = Path(__file__).parents[1] / "stored/votes_format_2/models"
    old = jgnnmi.load_model(stored / "votes_ndp-epsilon_8-max_degree_60")
    new = old.method.guarantee(Budget(), Sizes(nodes=40, train_nodes=30, directed_edges=9))
    said = ["trained on or withheld" in " ".join(not_covered(g)) for g in (old.guarantee, new)]
    assert said == [True, False]

    graph = jgnnmi.Graph(features=linked.features[:, :3], labels=TRAINED * 1, edges=linked.edges)
    query = old.query(graph, known_labels=TRAINED)
    stored_answer, whole, halved = (
        old.method.predict(old.weights | given, query)
        for given in ({}, {"guess_scale": 1.0}, {"guess_scale": 0.5})
    )
    assert (stored_answer == whole).all() and (stored_answer != halved).any()


def test_one_label_against_another_costs_twice_the_gaussian_shift():
    sizes, budget = Sizes(nodes=4000, train_nodes=3000, directed_edges=9), Budget(8, 1e-5)
    votes, sampled, edge = (
        build_method(name, 3, {}).guarantee(budget, sizes)
        for name in ("votes_ndp", "mlp_dp", "votes_edp")
    )
    halved = dp_accounting.get_sigma_gaussian(8, 1e-5) / 2
    assert votes.epsilon_replaced == pytest.approx(dp_accounting.get_epsilon_gaussian(halved, 1e-5))
    assert "at an epsilon of 8, up to 19.2" in " ".join(not_covered(votes))
    assert edge.epsilon_replaced == np.inf

    (steps,) = sampled.mechanisms.values()
    exact = dp_accounting.pld.PLDAccountant(dp_accounting.NeighboringRelation.REPLACE_ONE, 1e-2)
    assert 8 < exact.compose(steps.event()).get_epsilon(1e-5) < sampled.epsilon_replaced < 40


def test_rows_norms_in_every_form(small):
    features, rows = dense(small.features) * 3, np.array([5, 200, 7])
    with jgnnmi.use_kernels("on"):
        narrow = dataclasses.replace(small, features=features * (np.arange(60) < 5))
        tiles = to_jraph(narrow, "csr").nodes
    at, expected = features.nonzero(), (features**2).sum(axis=1, keepdims=True)
    entries = SparseMatrix(*at, features[at], features.shape)
    np.testing.assert_allclose(row_squares(tiles)[:, 0], (features[:, :5] ** 2).sum(axis=1))
    np.testing.assert_allclose(row_squares(PickedRows(entries, rows)), np.r_[expected, [[0]]][rows])
    np.testing.assert_allclose(row_squares(NudgedRow(entries, 5, -2.0))[5], 4 * expected[5])


@pytest.mark.parametrize(("name", "hops"), [("votes_edp", 3), ("votes_ndp", 1)])
def test_a_label_moves_the_neighbours_and_never_its_own_node(linked, name, hops):
    method, prepared, model = fitted(name, linked, Budget(16), hops=hops)
    cached = jax.jit(method.predict)(model.weights, prepared.first_query, model.cache)
    assert (cached.argmax(axis=1)[150:200] == linked.labels[150:]).mean() > 0.9

    query = prepare_query(method, linked, prepared.guarantee, known_labels=TRAINED)
    predict, labels = jax.jit(method.predict), np.array(query.labels)
    assert (labels[150:] == -1).all()
    for other in ((labels[7] + 1) % 3, (labels[7] + 2) % 3):
        changed = query._replace(labels=np.where(np.arange(201) == 7, other, labels))
        moved = (predict(model.weights, query) != predict(model.weights, changed)).any(axis=1)
        np.testing.assert_array_equal(moved[:200], linked.adjacency.toarray()[7] > 0)


def test_labels_outside_the_training_nodes_never_vote(linked):
    method, prepared, model = fitted("votes_inf", linked)
    others = dataclasses.replace(linked, labels=np.where(TRAINED, linked.labels, 0))
    again = prepare_training(method, others, TRAINED, ~TRAINED, seed=0).training
    np.testing.assert_array_equal(jax.jit(method.fit)(again).cache[0], model.cache[0])
    query = prepare_query(method, linked, None, known_labels=TRAINED)
    cached = jax.jit(method.predict)(model.weights, prepared.first_query, model.cache)
    np.testing.assert_allclose(jax.jit(method.predict)(model.weights, query), cached, atol=1e-4)


def test_the_votes_budget_goes_to_the_features_only_where_the_edges_say_nothing(linked):
    method = build_method("votes_ndp", 3, {"epochs": 20})
    fit = jax.jit(method.fit)
    shuffled = dataclasses.replace(
        linked, labels=np.random.default_rng(0).permutation(linked.labels)
    )
    shares = []
    for graph in (linked, shuffled):
        training = prepare_training(method, graph, TRAINED, budget=Budget(16), seed=0).training
        shares.append(fit(training).weights["mixing"]["shifted"])
    assert shares[0] < 0.1 and shares[1] > 0.9


def test_progap_is_its_formula_with_each_stages_own_weights(small):
    method, prepared, model = fitted("progap_inf", small, epochs=5)
    weights = jax.tree.map(np.asarray, model.weights)

    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True)

    def base(stage, index, rows):
        params, statistics = (weights[f"stage_{stage}"][k] for k in ("params", "batch_stats"))
        linear, norm = params[f"base_{index}"], params[f"base_{index}_norm"]
        rows, running = (
            jax.nn.selu(rows @ linear["kernel"] + linear["bias"]),
            statistics[f"base_{index}_norm"],
        )
        return (rows - running["mean"]) / np.sqrt(running["variance"] + 1e-5) * norm[
            "scale"
        ] + norm["bias"]

    inputs = [dense(small.features)]
    for stage in range(2):
        inputs.append(small.adjacency @ unit(base(stage, stage, inputs[-1])))
    head = weights["stage_2"]["params"]["head"]
    joined = unit(np.hstack([base(2, *pair) for pair in enumerate(inputs)]))
    later = jax.jit(method.predict)(model.weights, prepare_query(method, small, None))
    for logits in (
        later,
        jax.jit(method.predict)(model.weights, prepared.first_query, model.cache),
    ):
        np.testing.assert_allclose(logits[:200], joined @ head["kernel"] + head["bias"], atol=1e-4)
    first, last = (weights[f"stage_{s}"]["params"]["base_0"]["kernel"] for s in (0, 2))
    assert 0 < np.abs(last - first).max() < 0.15  # ten steps of 0.01 on, and not begun anew


@pytest.fixture(scope="module")
def released(linked, tmp_path_factory):
    out, models = tmp_path_factory.mktemp("release"), "votes_ndp,votes_edp"
    config = TrainConfig(
        models=models, epsilons=16, delta=1e-4, epochs=20, release=True, report=False
    )
    return out, jgnnmi.train(linked, config, out=out).summary.set_index("model")


def test_a_release_is_end_to_end_over_any_degree_and_says_what_votes_show(linked, released):
    out, summary = released
    assert np.diff(linked.adjacency.indptr).max() > 30 and summary["for_release"].all()
    for model, said in (("votes_edp", "easier to read"), ("votes_ndp", "only their total")):
        folder = out / summary["saved_model"][model]
        assert said in " ".join(
            json.loads((folder / "model.json").read_text())["statement"]["not_covered"]
        )
        assert said in " ".join(not_covered(jgnnmi.load_model(folder).guarantee))
        assert max(map(np.size, jax.tree.leaves(jgnnmi.load_model(folder).weights))) < 200 * 2


def test_predict_charges_each_set_of_known_labels_and_matches_classes_by_name(
    linked, released, tmp_path
):
    out, summary = released
    model = {"model": out / summary["saved_model"]["votes_ndp"], "report": False}
    model |= {"max_epsilon": 99, "reuse": True}

    def predict(graph=linked, **settings):
        results = jgnnmi.predict(graph, PredictConfig(**model | settings))
        right = (results.tables["predictions"]["prediction"] == linked.labels).mean()
        return *results.summary.iloc[0][["releases", "cached", "end_to_end"]], right > 0.9

    pd.Series(range(180), name="id").to_csv(known := tmp_path / "known.csv", index=False)
    renamed = dataclasses.replace(linked, labels=2 - linked.labels, class_names=["C", "B", "A"])
    assert predict() == (1, True, True, True)
    assert predict(renamed, known_labels=known) == (2, False, True, True)
    assert predict(known_labels=known) == (2, True, True, True)
    assert predict(known_labels="ALL") == (3, False, True, True)

    unlabelled = dataclasses.replace(linked, labels=np.where(np.arange(200) < 180, -1, 0))
    for graph, settings, message in [
        (linked, {"reuse": False}, "say which are known"),
        (unlabelled, {"known_labels": known}, "nobody can vote"),
        (
            dataclasses.replace(linked, class_names=list("abx")),
            {"known_labels": "all"},
            "label 'x'",
        ),
        (unlabelled, {"known_labels": "all", "disjoint": True}, "not disjoint"),
    ]:
        with pytest.raises(InputError, match=message):
            predict(graph, **settings)
    assert predict() == (3, True, True, True)


def test_in_a_study_the_members_vote_and_no_bound_is_claimed(linked):
    settings = {
        "samplers": "random",
        "setting": "transductive",
        "edge_access": "all_edges,no_graph",
    }
    results = quick_study(
        linked, models="votes_ndp", epsilons=20, epochs=20, hidden=None, attacks="loss", **settings
    )
    accuracy = results.summary.set_index("edge_access")["test_acc"]
    assert accuracy["all_edges"] > 0.7 and accuracy["no_graph"] < 0.5
    assert not results.tables["bounds"]["applies"].any()


def test_the_cut_points_to_the_balanced_rule_which_closes_its_gap(linked):
    config = TrainConfig(
        models="gap_ndp",
        degree_rule="cut,balanced",
        max_degree=8,
        repeats=1,
        accountant="rdp",
        **LIGHT_GAP,
    )
    with pytest.warns(UserWarning, match="--degree_rule=balanced"):
        summary = jgnnmi.train(linked, config).summary
    assert summary.set_index("degree_rule")["end_to_end"].to_dict() == {
        "cut": False,
        "balanced": True,
    }


def test_a_star_with_isolated_nodes_and_a_single_class():
    leaves = np.arange(1, 100_001)
    features, edges = np.ones((100_010, 1)), np.c_[0 * leaves, leaves]
    star = jgnnmi.Graph(
        features=features, labels=np.zeros(100_010, int), edges=edges, class_names=["a"]
    )
    config = TrainConfig(models="votes_edp,votes_ndp", epochs=2, repeats=1)
    summary = jgnnmi.train(star, config).summary
    assert (summary["test_acc"] == 1).all() and summary[["end_to_end", "target_at_chance"]].all(
        axis=None
    )


def test_a_method_and_its_guarantee_must_agree_on_labels(small):
    class Silent(jgnnmi.methods.EdgePrivateVotes):
        def guarantee(self, budget, sizes):
            return dataclasses.replace(super().guarantee(budget, sizes), reads_labels=False)

    with pytest.raises(InputError, match="agree on reads_labels"):
        jgnnmi.train(small, TrainConfig(models=Silent()))


def test_the_canary_that_breaks_the_cut_finds_no_violation_unless_the_weights_are_wrong(
    monkeypatch,
):
    def verdicts():
        config = jgnnmi.VerifyConfig(models="votes_ndp", checks="bounding", trials=1000)
        results = jgnnmi.verify(config)
        assert results.summary["end_to_end"].item()
        return *results.runs["verdict"], results.summary["verdict"].item()

    assert verdicts() == ("no violation found",) * 3
    monkeypatch.setattr(
        "jgnnmi.privacy.edge_weights.solved_scales", lambda a, _: np.ones(a.shape[0])
    )
    assert verdicts() == ("violated",) * 3


@pytest.mark.parametrize("model", ["votes_ndp", "votes_edp", "progap_ndp"])
def test_their_sums_are_seen_and_nothing_passes_them_by(model):
    config = jgnnmi.VerifyConfig(
        models=model, checks="bypass,aggregation", trials=2000, **heeded(model, epochs=1, hops=1)
    )
    runs = jgnnmi.verify(config).runs
    assert (runs["verdict"] == "no violation found").all() and runs["epsilon_lower"].max() > 0.5


@pytest.mark.parametrize(
    ("favoured", "cost"), [((False, False), 2), ((False, True), 2), ((True, True), 1.18)]
)
def test_favouring_costs_an_edge_no_more_than_a_plain_sum(favoured, cost):
    pair = to_jraph(jgnnmi.Graph(features=np.ones((2, 1)), labels=[0, 1], edges=[(0, 1)]), "jraph")
    key, silent, rows = jax.random.key(0), np.zeros((2, 50)), np.full((2, 50), 9.0)
    mechanism, favoured = FavouringSum(count=1, noise_std=1.0), np.array(favoured)
    noise, plain = (mechanism.once(key, silent, pair, each) for each in (favoured, False))
    shift = (mechanism.once(key, rows, pair, favoured) - noise) / (noise / plain)
    assert np.sum(shift**2) == pytest.approx(cost, abs=1e-3)
    with pytest.raises(InputError, match="for an undirected edge"):
        Budget().spend("node", Sizes(nodes=9, train_nodes=9, directed_edges=9), 2, sums=mechanism)
    with pytest.raises(InputError, match="rows_changed must be from 2"):
        FavouringSum(count=1, rows_changed=1)


def test_classes_that_loading_numbered_are_not_taken_for_the_models(linked):
    method = build_method("votes_ndp", 3, {})
    guarantee = prepare_training(method, linked, TRAINED).guarantee
    inferred = dataclasses.replace(linked, inferred=(CLASSES,))
    with pytest.raises(InputError, match="declare them"):
        prepare_query(method, inferred, guarantee, known_labels="all")
    fewer = {"labels": linked.labels % 2, "class_names": None, "inferred": (CLASS_FILTER,)}
    with pytest.raises(InputError, match="renumbered"):
        prepare_query(method, dataclasses.replace(linked, **fewer), None, known_labels="all")


def test_links_says_what_it_cannot_see_of_votes(linked):
    config = jgnnmi.LinkConfig(models="votes_inf", repeats=1, probed_edges=20, epochs=20)
    results = jgnnmi.infer_links(linked, config)
    assert results.summary.set_index("attack")["auc"]["influence"] > 0.6
    assert "change the known labels" in results.tables["untried"].to_csv()
