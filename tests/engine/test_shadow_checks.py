"""Shadows from a user's code must be trained afresh on their own members, and be like the model."""

import dataclasses

import numpy as np
import pytest
from helpers import (
    MEMBERS,
    dense,
    quick_audit,
)

import jgnnmi
from jgnnmi import InputError, StudyConfig


def solved(features, labels, ridge=0.1, start=0.0):
    """Ridge regression that is drawn toward `start`."""
    rows, wanted = features[labels >= 0], np.eye(3)[labels[labels >= 0]]
    gram = rows.T @ rows + ridge * np.eye(rows.shape[1])
    return np.linalg.solve(gram, rows.T @ wanted + ridge * start)


def model_of(weights):
    return lambda features, edges: 5 * features @ weights


def sound(features, edges, labels):
    return model_of(solved(features, labels))


@pytest.fixture(scope="module")
def graph(small):
    """With enough features for a linear model to learn each member by heart."""
    noise = 0.1 * np.random.default_rng(0).normal(size=(200, 300))
    return dataclasses.replace(small, features=np.c_[dense(small.features), noise])


@pytest.fixture(scope="module")
def weights(graph):
    return solved(graph.features, np.where(MEMBERS, graph.labels, -1))


def audit(graph, model, members=MEMBERS, **settings):
    usual = {"attacks": "lira", "setting": "inductive"}
    return quick_audit(graph, model, members, **usual | settings)


def unsound(kind, weights):
    shared = np.zeros_like(weights)

    def train(features, edges, labels):
        if kind == "ignores its argument":
            return model_of(weights)
        if kind == "starts from the audited model":
            return model_of(solved(features, labels, start=weights))
        shared[:] = solved(features, labels, start=shared * (kind == "goes on training"))
        return model_of(shared if kind == "overwrites one model" else shared.copy())

    return train


KINDS = {
    "ignores its argument": "do not fit their own members",
    "goes on training": "fits the members of those before it",
    "starts from the audited model": "fit the audited model's members",
}


@pytest.mark.parametrize("kind", KINDS)
def test_an_audit_refuses_a_training_that(graph, weights, kind):
    with pytest.raises(InputError, match=KINDS[kind]):
        audit(graph, model_of(weights), train=unsound(kind, weights), check_training=True)


@pytest.mark.filterwarnings("ignore:the shadows")
@pytest.mark.parametrize("kind", ["ignores its argument", "starts from the audited model"])
def test_without_further_trainings_it_is_a_doubt_if_a_training(graph, weights, kind):
    results = audit(graph, model_of(weights), train=unsound(kind, weights), max_auc=1)
    assert "check_training finds out" in results.tables["doubts"]["doubt"][0]
    assert not results.passed


@pytest.mark.parametrize("sampler", ["random", "snowball"])
def test_without_further_trainings_one_that_goes_on_is_refused(graph, weights, sampler):
    with pytest.raises(InputError, match="fits the members of those before it"):
        audit(
            graph, model_of(weights), train=unsound("goes on training", weights), samplers=sampler
        )


def test_a_decoy_finds_what_two_shadows_do_not_show(graph, weights, monkeypatch):
    monkeypatch.setattr("jgnnmi.engine.shadows.check_from_answers", lambda *_: None)
    with pytest.raises(InputError, match="labels that only an earlier one was given"):
        audit(
            graph,
            model_of(weights),
            train=unsound("goes on training", weights),
            check_training=True,
        )


def test_a_training_may_overwrite_its_last_shadow_but_not_the_audited_model(graph, weights):
    train = unsound("overwrites one model", weights)
    found, usual = (audit(graph, model_of(weights), train=each) for each in (train, sound))
    assert found.summary.equals(usual.summary)
    model = train(graph.features, None, np.where(MEMBERS, graph.labels, -1))
    with pytest.raises(InputError, match="changed the audited model"):
        audit(graph, model, train=train, attacks="learned")


@pytest.mark.parametrize("kind", list(KINDS)[:2])
def test_a_study_refuses_a_training_that(graph, weights, kind):
    config = StudyConfig(
        models=unsound(kind, weights),
        attacks="lira",
        splits=1,
        samplers="random",
        edge_access="all_edges",
        check_training=True,
    )
    with pytest.raises(InputError, match=KINDS[kind]):
        jgnnmi.study(graph, config)


@pytest.mark.filterwarnings("ignore:.*(guessing|unlike the model|non-members better|were read as)")
@pytest.mark.parametrize(("ridge", "noise"), [(0.1, 0), (1e4, 0), (30, 0.01), (30, 0.05), (30, 5)])
@pytest.mark.parametrize("easy_members", [False, True])
def test_a_sound_training_is_taken_however_little_it_overfits(small, ridge, noise, easy_members):
    rng, features, members = np.random.default_rng(0), dense(small.features), MEMBERS
    if easy_members:
        fit = (features @ solved(features, small.labels, 30))[np.arange(200), small.labels]
        members = fit > np.median(fit)

    def train(features, edges, labels):
        return model_of(solved(features, labels, ridge) + noise * rng.normal(size=(60, 3)))

    model = train(features, None, np.where(members, small.labels, -1))
    for seed in range(3):
        results = audit(small, model, members, train=train, seed=seed, check_training=True)
        assert results.summary["auc"].notna().all()


@pytest.mark.filterwarnings("ignore:the shadows do not fit")
@pytest.mark.parametrize(("step", "doubted"), [(0.1, False), (0.001, True)])
def test_noisy_fine_tuning_of_a_public_model_is_not_refused(small, step, doubted):
    rng, features = np.random.default_rng(0), dense(small.features)
    public = solved(features, small.labels, 30)

    def train(features, edges, labels):
        change = step * solved(features, labels, 30) + 0.02 * rng.normal(size=(60, 3))
        return model_of(public + change)

    model = train(features, None, np.where(MEMBERS, small.labels, -1))
    results = audit(small, model, train=train, check_training=True)
    assert results.summary["auc"][0] == pytest.approx(0.5, abs=0.15)
    assert ("doubts" in results.tables) == doubted


def test_saved_shadows_must_fit_the_members_that_are_given_for_them(graph, weights):
    rng, target = np.random.default_rng(0), graph.features @ weights
    masks = rng.random((8, 200)) < 0.5

    def outputs(train):
        models = [train(graph.features, None, np.where(mask, graph.labels, -1)) for mask in masks]
        return np.array([model(graph.features, None) for model in models])

    def run(logits, masks=masks):
        return audit(graph, 5 * target, shadow_logits=logits, shadow_members=masks)

    assert run(outputs(sound)).summary["auc"][0] > 0.9
    with pytest.raises(InputError, match="fit the audited model's members, not their own"):
        run(outputs(unsound("ignores its argument", weights)))
    with pytest.raises(InputError, match="fits the members of those before it"):
        run(outputs(unsound("goes on training", weights)))
    with pytest.raises(InputError, match="the shadows do not fit theirs"):
        run(outputs(sound), masks[:, ::-1])


def test_saved_shadows_that_hardly_overfit_are_taken_for_such_a_model(small):
    rng = np.random.default_rng(0)
    target, *logits = 2 * np.eye(3)[small.labels] + rng.normal(size=(9, 200, 3))
    results = audit(small, target, shadow_logits=logits, shadow_members=rng.random((8, 200)) < 0.5)
    assert results.summary["auc"][0] == pytest.approx(0.5, abs=0.1)


def test_shadows_unlike_the_model_are_a_doubt(graph, weights):
    def narrow(features, edges, labels):
        own = solved(features[:, :3], labels)
        return lambda features, edges: 5 * features[:, :3] @ own

    with pytest.warns(UserWarning, match="unlike the model"):
        results = audit(graph, model_of(weights), train=narrow, check_training=True)
    assert "unlike the model" in results.tables["doubts"]["doubt"].item()
    assert "doubts" not in audit(graph, model_of(weights), train=sound).tables


@pytest.mark.parametrize("defence", ["rounding:2", "top_k:2", "output_noise:0.1"])
def test_a_numpy_training_takes_a_defence_of_its_outputs(graph, weights, defence):
    settings = {"attacks": "learned", "shadows": 4, "defences": defence}
    assert audit(graph, model_of(weights), train=sound, **settings).summary["auc"][0] > 0.9
    config = StudyConfig(
        models=sound, splits=1, samplers="random", edge_access="all_edges", **settings
    )
    assert jgnnmi.study(graph, config).summary["auc"][0] > 0.9
