import jax
import numpy as np
import pytest
import scipy.sparse
from helpers import assert_trees_close, random_params

from jgnnmi._cpu.tiles import tile_count, tiled
from jgnnmi.methods.fused import fused_loss
from jgnnmi.methods.networks import Encoder, HopClassifier
from jgnnmi.nn.perceptron import Perceptron
from jgnnmi.nn.sparse import take_rows
from jgnnmi.training.networks import Examples, plain_loss

ROWS, PADDING = 150, 9


def examples(inputs, classes):
    labels = np.random.default_rng(0).integers(0, classes, ROWS, np.int32)
    labels[-PADDING:] = -1
    return Examples(inputs, labels, labels >= 0)


def normal(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def sparse_rows():
    matrix = scipy.sparse.random_array((200, 30), density=0.1, rng=0).tocsr()
    picked = np.random.default_rng(2).integers(0, 200, ROWS, np.int32)  # some more than once
    return take_rows(tiled(matrix, matrix.shape, tile_count(matrix)), picked)


def both_forms(network, inputs):
    """Each one's loss, next statistics and gradient."""
    variables = random_params(network, inputs)

    def run(form, train):
        loss = jax.value_and_grad(form(network, train), has_aux=True)
        found, gradient = loss(variables, jax.random.key(0))
        return found, gradient["params"]

    train = examples(inputs, network.classes)
    return (jax.jit(run, static_argnums=0)(form, train) for form in (fused_loss, plain_loss))


@pytest.mark.parametrize(
    ("network", "inputs"),
    [
        (Encoder(6, 16, 0.0, True), sparse_rows()),
        (HopClassifier(6, 16, 0.0, True), normal(3, ROWS, 16)),
        (HopClassifier(41, 5, 0.0, True), normal(1, ROWS, 9)),
    ],
)
def test_the_kernels_give_the_networks_own_loss_statistics_and_gradient(network, inputs):
    assert_trees_close(*both_forms(network, inputs))


def test_features_far_from_zero_keep_their_variance():
    """Such as a year of birth. Plain squares would be off by a tenth or more."""
    fused, plain = both_forms(Encoder(2, 3, 0.0, True), 2000 + normal(ROWS, 2))
    assert_trees_close(fused[0], plain[0], 1e-3)


@pytest.mark.parametrize(
    "network",
    [
        Encoder(2, 16, 0.5, True),
        Encoder(2, 64, 0.0, True),
        HopClassifier(2, 16, 0.0, True, "max"),
        Perceptron(2, 16, 0.0, True),
    ],
)
def test_what_the_kernels_do_not_compute_is_left_to_the_network(network):
    assert fused_loss(network, examples(normal(3, ROWS, 16), 2)) is None
