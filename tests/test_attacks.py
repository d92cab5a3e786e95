import numpy as np

from jgnnmi.attacks.mlp import MlpAttack, attacker_inputs
from jgnnmi.attacks.protocol import Evidence
from jgnnmi.metrics.roc import roc_figures


def test_the_attacker_sees_the_unsorted_posterior_and_a_floored_loss():
    logits = np.array([[0, np.log(3)], [200, 0]], np.float32)
    expected = [[0.25, 0.75, np.log(4)], [1, 0, -np.log(1e-12)]]
    np.testing.assert_allclose(attacker_inputs(logits, np.array([0, 1])), expected, rtol=1e-6)


def test_each_epoch_visits_every_row_once_in_a_new_order():
    epochs = MlpAttack(epochs=3).batches(70).reshape(3, 96)
    assert (np.sort(epochs[:, :70]) == np.arange(70)).all()
    assert (epochs[:, 70:] == -1).all()
    assert len({tuple(epoch) for epoch in epochs}) == 3


def test_the_attacker_nears_the_best_auc_and_finds_nothing_in_noise():
    rng, nodes = np.random.default_rng(0), np.arange(4000)
    members, labels = nodes % 2 == 0, np.zeros(4000, int)

    def case(shift):
        logits = np.stack([rng.normal(size=4000) + shift * members, 0 * nodes], axis=1)
        return Evidence(logits, labels, nodes[:2000], members[:2000], (0, shift))

    leaky, silent = (
        roc_figures(scores[2000:], members[2000:])["auc"]
        for scores in MlpAttack(epochs=10).score([case(1), case(0)])
    )
    assert abs(leaky - 0.7602) < 0.03  # Phi(1 / sqrt(2)), for unit Gaussians one apart
    assert abs(silent - 0.5) < 0.03
