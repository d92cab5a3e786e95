"""Calling an attack gives the scores that the commands compute on the host in float64."""

import jax
import numpy as np
import pytest
from helpers import leaking

import jgnnmi
from jgnnmi import InputError
from jgnnmi.attacks import BASE, RMIA, Knowledge, LeaveOneOut, LiRA, OfflineLiRA, Outputs, Shadow
from jgnnmi.splits import QueryGraph

MEMBERS = np.random.default_rng(0).random((7, 200)) < 0.5


def inputs(graph):
    labels = np.where(np.arange(200) % 9, graph.labels, -1)
    logits = np.stack([leaking(graph, mask, seed) for seed, mask in enumerate(MEMBERS)])
    query = QueryGraph(0 * graph.adjacency[:, :]).induced(np.zeros(200, bool))
    outputs = [Outputs(query, each) for each in logits]
    knowledge = Knowledge(graph.features, labels, list(map(Shadow, outputs[1:], MEMBERS[1:])))
    return logits, labels, outputs[0], knowledge


@pytest.mark.parametrize("attack", [LiRA(), OfflineLiRA(), BASE(), RMIA()], ids=type)
def test_with_shadows(small, attack):
    logits, labels, target, knowledge = inputs(small)
    members = [] if isinstance(attack, BASE) else [MEMBERS[1:]]
    found, expected = (
        attack(logits[0], labels, logits[1:], *members),
        attack.prepare(knowledge)(target),
    )
    np.testing.assert_allclose(found[labels >= 0], expected[labels >= 0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("features", [60, 500])
def test_leave_one_out(features):
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=features))
    logits, labels, target, knowledge = inputs(graph)
    found = LeaveOneOut()(logits[0], labels, graph.features.toarray())
    np.testing.assert_allclose(found, LeaveOneOut().prepare(knowledge)(target), atol=1e-3)


@pytest.mark.parametrize("members", [MEMBERS[:1], MEMBERS[[0, 0]]], ids=["one", "twins"])
@pytest.mark.parametrize("attack", [LiRA(), OfflineLiRA()], ids=type)
def test_lira_gives_no_scores_from_shadows_that_cannot_calibrate(small, attack, members):
    logits, labels, target, _ = inputs(small)
    with pytest.raises(InputError, match="at least 2 shadows"):
        attack.prepare(Knowledge(small.features, labels, [Shadow(target, m) for m in members]))
    with pytest.raises(InputError, match="at least 2 shadows"):
        attack(logits[0], labels, logits[: len(members)], members)
    if len(members) > 1:
        assert np.isnan(jax.jit(attack)(logits[0], labels, logits[:2], members)).all()


@pytest.mark.parametrize("attack", [BASE(), RMIA()], ids=type)
def test_a_diverged_model_does_not_read_as_one_that_leaks_nothing(small, attack):
    logits, labels, *_ = inputs(small)
    assert np.isnan(attack(np.nan * logits[0], labels, logits[1:])[labels >= 0]).all()
