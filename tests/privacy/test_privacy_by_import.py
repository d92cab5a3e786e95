"""The public accountant, against dp-accounting and closed forms, and what it refuses."""

import math

import dp_accounting
import flax.linen as linen
import jax
import numpy as np
import optax
import pytest

from jgnnmi import InputError, nn
from jgnnmi.privacy import (
    Budget,
    Guarantee,
    NeighbourhoodSgd,
    NoisySum,
    PoissonSgd,
    RandomisedResponse,
    Sizes,
    calibrate_noise,
    compose,
    compute_epsilon,
    secret_key,
)
from jgnnmi.training import PrivateRun

SIZES = Sizes(nodes=1000, train_nodes=750, directed_edges=8000)
STEPS = {"count": 30, "population": 750, "batch_size": 25, "clip_norm": 1.0}


@pytest.mark.parametrize(
    ("unit", "bound", "rows"),
    [("undirected_edge", None, 2), ("directed_edge", None, 1), ("node", 9, 9)],
)
def test_spending_fills_in_the_sensitivity_and_gives_the_exact_gaussian_noise(unit, bound, rows):
    guarantee = Budget(2.0, 1e-6).spend(unit, SIZES, bound, sums=NoisySum(count=3))
    due = dp_accounting.get_sigma_gaussian(2.0, 1e-6) * math.sqrt(3 * rows)
    assert guarantee.mechanisms["sums"].noise_std == pytest.approx(due, rel=1e-5)
    assert 1.9999 < guarantee.epsilon <= 2


def test_epsilon_from_noise_is_that_of_dp_accounting_and_calibration_inverts_it():
    step = dp_accounting.PoissonSampledDpEvent(25 / 750, dp_accounting.GaussianDpEvent(1.25))
    due = dp_accounting.pld.PLDAccountant().compose(step, 30).get_epsilon(1e-5)
    found = compute_epsilon([PoissonSgd(**STEPS, noise_std=jax.numpy.float32(1.25))], 1e-5)
    assert found == pytest.approx(due, rel=0.01)
    (noised,) = calibrate_noise([PoissonSgd(**STEPS)], found, 1e-5)
    assert noised.noise_std == pytest.approx(1.25, rel=1e-3)


def test_two_models_cost_what_one_with_twice_the_hops_would():
    one = Budget(1.0, 1e-5).spend("directed_edge", SIZES, sums=NoisySum(count=2))
    std = one.mechanisms["sums"].noise_std
    due = dp_accounting.get_epsilon_gaussian(std / 2, 1e-5)
    assert compose([one, one]) == pytest.approx((due, 1e-5))
    assert one.after_queries(1).epsilon == pytest.approx(due)
    with pytest.raises(InputError, match="the same unit"):
        compose([one, Budget().spend("node", SIZES, sgd=PoissonSgd(**STEPS))])


def test_a_noisy_sum_adds_the_noise_that_is_accounted(small):
    sums = Budget().spend("directed_edge", SIZES, sums=NoisySum(count=1)).mechanisms["sums"]
    graph, rows = nn.to_jraph(small, "jraph"), np.zeros((small.num_nodes, 50))
    rows[:, 0] = 1
    hop = np.asarray(sums(secret_key(), rows, graph)[1])
    # Normalising keeps the ratio of the signal, which is the degree, to the noise.
    ratios = hop[:, 0] / hop[:, 1:].std(axis=1)
    degree = 2 * len(small.edges) / small.num_nodes
    assert ratios.mean() == pytest.approx(degree / sums.noise_std, rel=0.15)


def test_secret_keys_are_long_and_differ():
    first, second = (jax.random.key_data(secret_key()) for _ in range(2))
    assert first.nbytes == 32 and (first != second).any()


class Quiet(NoisySum):
    def __call__(self, key, rows, graph):
        return rows


@pytest.mark.parametrize(
    ("unit", "bound", "mechanism", "message"),
    [
        ("node", None, NoisySum(count=1), "needs a degree_bound"),
        ("node", None, NoisySum(count=1, rows_changed=5), "needs a degree_bound"),
        ("node", 6, NoisySum(count=1, rows_changed=5), "at least 6"),
        ("node", 6, NeighbourhoodSgd(**STEPS, degree_bound=5), "at least 6"),
        ("undirected_edge", None, NoisySum(count=1, rows_changed=1), "at least 2"),
        ("undirected_edge", None, PoissonSgd(**STEPS), "hides one example"),
        ("node", None, RandomisedResponse(), "edges alone"),
        ("directed_edge", None, Quiet(count=1), "not Quiet"),
        ("edge", None, NoisySum(count=1), "unknown unit"),
    ],
)
def test_a_mechanism_that_does_not_protect_the_unit_is_refused(unit, bound, mechanism, message):
    with pytest.raises(InputError, match=message):
        Budget().spend(unit, SIZES, bound, part=mechanism)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: Budget(0),
        lambda: Budget(1, 1),
        lambda: Budget().spend("node", SIZES),
        lambda: NoisySum(count=-1),
        lambda: PoissonSgd(**STEPS | {"batch_size": 751}),
        lambda: PoissonSgd(**STEPS | {"clip_norm": 0}),
        lambda: compute_epsilon([], 1e-5),
        lambda: compute_epsilon([NoisySum(count=1, noise_std=1.0)], 1e-5),
        lambda: compute_epsilon([RandomisedResponse(epsilon=-1)], 1e-5),
        lambda: compute_epsilon([PoissonSgd(**STEPS, noise_std=math.nan)], 1e-5),
        lambda: Guarantee(unit="node", budget=1, delta=0.1, accountant="rdp", mechanisms={}),
    ],
)
def test_numbers_that_would_give_a_false_epsilon_are_refused(attempt):
    with pytest.raises(InputError):
        attempt()


def test_later_queries_add_to_the_first_release():
    late = Budget(4, 1e-5).spend("undirected_edge", SIZES, s=NoisySum(count=1, in_training=False))
    assert late.after_queries(1).epsilon == compose([late, late]).epsilon
    assert late.after_queries(5).after_queries(1).releases == 7
    with pytest.raises(InputError, match="queries"):
        late.after_queries(-1)


def test_no_gradient_passes_through_a_noisy_sum(small):
    sums, graph = NoisySum(count=1, noise_std=1.0), nn.to_jraph(small, "jraph")
    with pytest.raises(InputError, match="without noise"):
        jax.grad(lambda rows: sums(jax.random.key(0), rows, graph).sum())(graph.nodes)


def one_step(model, row, noise=0.0, rate=1.0):
    step = PoissonSgd(count=1, population=1, batch_size=1, clip_norm=1, noise_std=noise)
    run, key = PrivateRun(model, optimizer=optax.sgd(rate)), jax.random.key(0)
    return jax.flatten_util.ravel_pytree(jax.jit(run)(key, key, row[None], np.ones(1, "i4"), step))[
        0
    ]


@pytest.mark.parametrize("row", [np.full(784, 32, "u1"), np.array([-65536, 35, 2], "i4")])
def test_integer_inputs_are_clipped(row):
    moves = [
        np.linalg.norm(one_step(model, row) - one_step(model, row, rate=0.0))
        for model in (nn.MLP(3, layers=1), nn.MLP(7, layers=1))
    ]
    assert max(moves) == pytest.approx(1, abs=1e-3)


def test_complex_weights_are_refused_and_double_ones_get_no_digit_past_the_noise():
    with pytest.raises(InputError, match="complex"):
        one_step(linen.Dense(2, param_dtype=np.complex64), np.ones(3, "f4"))
    with jax.enable_x64(True):
        model = linen.Dense(2, param_dtype=np.float64, kernel_init=linen.initializers.zeros)
        weights = np.asarray(one_step(model, np.array([0.1, 0.7, 0.3]), noise=5.0))
    assert weights.dtype == float and (weights == weights.astype("f4")).all()
