"""Several labels a node, against scikit-learn and autodiff."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.special
from helpers import dense
from sklearn.metrics import hamming_loss, log_loss

import jgnnmi
from jgnnmi.tasks import MultiLabel

RNG = np.random.default_rng(0)
MEMBERS, LOGITS = np.arange(200) % 2 == 0, RNG.normal(size=(200, 6))
FLIPS = RNG.random((200, 6)) < 0.1


@pytest.fixture(scope="module")
def task(small):
    return MultiLabel(small, np.tile(np.eye(3, dtype=bool)[small.labels], 2) ^ FLIPS)


def ridge(features, edges, labels):
    rows, wanted = features[labels[:, 0] >= 0], 2 * labels[labels[:, 0] >= 0] - 1
    weights = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(60), rows.T @ wanted)
    return lambda features, edges: 3 * features @ weights


def test_the_loss_and_the_accuracy_are_means_over_the_labels(task):
    chances = scipy.special.expit(LOGITS)
    losses = [
        log_loss(*node, labels=[0, 1]) for node in zip(task.labels[:9], chances, strict=False)
    ]
    np.testing.assert_allclose(task.loss(LOGITS)[:9], losses, rtol=1e-5)
    np.testing.assert_allclose(task.signal(LOGITS), scipy.special.logit(np.exp(-task.loss(LOGITS))))
    wrong = hamming_loss(task.labels[~MEMBERS], LOGITS[~MEMBERS] > 0)
    assert task.figures(LOGITS, MEMBERS)["utility"] == pytest.approx(1 - wrong)


def test_the_pull_is_along_the_gradient(task):
    loss = optax.sigmoid_binary_cross_entropy
    descent = -jax.grad(lambda logits: loss(logits, task.labels).sum())(jnp.float32(LOGITS))
    expected = descent / np.abs(descent).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(task.pull(LOGITS), expected, atol=1e-5)


def test_a_node_with_a_missing_label_is_not_scored(small):
    sets = np.ones((200, 2))
    sets[3, 1], sets[5, 0] = np.nan, -1
    task = MultiLabel(small, sets)
    assert np.flatnonzero(task.examples.labels < 0).tolist() == [3, 5]
    assert (task.labels[[3, 5]] == -1).all()


def test_a_study_takes_it_with_a_training_function(task):
    config = jgnnmi.StudyConfig(
        models=ridge, samplers="random", edge_access="no_graph", splits=2, attack_splits=1
    )
    aucs = jgnnmi.study(task, config).summary.set_index("attack")["auc"]
    assert list(aucs.index) == ["loss", "lira", "leave_one_out", "learned", "degree"]
    assert aucs["learned"] > max(0.85, aucs["loss"])


def test_an_audit_refuses_an_attack_on_class_logits_and_a_training_that_ignores_its_labels(task):
    model = ridge(dense(task.graph.features)[MEMBERS], None, task.labels[MEMBERS])

    def audit(train=None, **settings):
        config = jgnnmi.AuditConfig(setting="inductive", retrainings=0, **settings)
        return jgnnmi.audit(task.graph, MEMBERS, model, config, train=train, label_sets=task.labels)

    with pytest.raises(jgnnmi.InputError, match="mlp needs classification with one label"):
        audit(attacks="mlp")
    with pytest.raises(jgnnmi.InputError, match="do not fit their own members"):
        audit(lambda features, edges, labels: model, attacks="lira", check_training=True)
