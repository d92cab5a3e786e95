import math

import numpy as np
import pytest
import scipy.integrate
import scipy.stats
from helpers import heeded

import jgnnmi
from jgnnmi import CalibrateConfig, InputError
from jgnnmi.privacy.accountant import ACCOUNTANTS, epsilon_of
from jgnnmi.privacy.mechanisms import NeighbourhoodSgd, PoissonSgd
from jgnnmi.privacy.sums import NoisySum


def calibrate(graph=None, **settings):
    return jgnnmi.calibrate(CalibrateConfig(**settings), graph)


def noise(**settings):
    return calibrate(**settings).summary["noise_multiplier"].tolist()


def test_the_edge_level_reference_values():
    edge = {"models": "gap_edp", "delta": 1e-7, "hops": 2}
    assert noise(epsilons=4, **edge) == pytest.approx([2.5957], abs=5e-5)
    assert noise(epsilons=(1, 4), edge_unit="directed", **edge) == pytest.approx(
        [6.6166, 1.8354], abs=5e-5
    )


def test_the_node_level_reference_values():
    node = {"epsilons": 8, "delta": 1e-5, "accountant": "rdp_improved"}
    found = noise(models="gap_ndp,mlp_dp", train_nodes=19804, **node)
    assert found == pytest.approx([1.003, 0.641], abs=1e-3)
    assert noise(models="sage_ndp", train_nodes=14212, **node) == pytest.approx([0.7208], abs=2e-4)
    sgd = PoissonSgd(count=773, population=19804, batch_size=256, clip_norm=1, noise_std=1.0)
    mechanisms = (sgd, NoisySum(count=2, rows_changed=100, noise_std=10.0), sgd)
    assert epsilon_of(mechanisms, 1e-5, "tight") == pytest.approx(7.46, abs=0.01)


@pytest.mark.filterwarnings("ignore:.*finite tails")
@pytest.mark.parametrize("epsilon", [0.01, 4, 1000])
def test_the_tight_noise_meets_the_exact_gaussian_curve(epsilon):
    (std,) = noise(models="gap_edp", epsilons=epsilon, delta=1e-7, hops=3)
    mu, normal = math.sqrt(2 * 3) / std, scipy.stats.norm
    delta = normal.cdf(mu / 2 - epsilon / mu) - np.exp(
        epsilon + normal.logcdf(-mu / 2 - epsilon / mu)
    )
    assert 0.999e-7 < delta <= 1e-7


def test_rdp_is_the_papers_closed_form():
    (std,) = noise(epsilons=4, delta=1e-7, hops=3, edge_unit="directed", accountant="rdp")
    assert 3 / (2 * std**2) + math.sqrt(2 * 3 * math.log(1e7)) / std == pytest.approx(4, rel=1e-6)


def test_node_level_rdp_is_the_papers_sum():
    # With every node in every batch, a DP-SGD step is a plain Gaussian, of RDP alpha / 2 z^2.
    table = calibrate(
        models="gap_ndp", epsilons=8, delta=1e-5, train_nodes=256, max_degree=9, accountant="rdp"
    ).tables["guarantees"]
    encoder, aggregation, classifier = table["noise_std"]
    alpha = np.linspace(1.1, 30, 3000)
    rdp = alpha / 2 * (10 / encoder**2 + 9 * 2 / aggregation**2 + 10 / classifier**2)
    assert 7.99 < np.min(rdp + math.log(1e5) / (alpha - 1)) <= 8
    assert table["module_epsilon"].max() < 8 < table["module_epsilon"].sum()


def test_the_neighbourhood_curve_matches_integration():
    mechanism = NeighbourhoodSgd(
        count=5, population=12, batch_size=4, degree_bound=2, clip_norm=0.5, noise_std=3.0
    )

    def moment(shift, alpha=3):
        def ratio(x):
            log_p, log_q = scipy.stats.norm.logpdf(x, [shift, 0], 3)
            return np.exp(alpha * log_p + (1 - alpha) * log_q)

        return scipy.integrate.quad(ratio, -60, 60)[0]

    chances = [math.comb(3, k) * math.comb(9, 4 - k) / math.comb(12, 4) for k in range(4)]
    expected = 5 * math.log(sum(p * moment(2 * k * 0.5) for k, p in enumerate(chances))) / 2
    assert mechanism.rdp(np.array([3.0])) == pytest.approx([expected])


@pytest.mark.filterwarnings("ignore:.*finite tails")
@pytest.mark.parametrize("model", ["gap_edp", "mlp_dp", "sage_ndp"])
def test_calibration_spends_nearly_all_and_never_more(model):
    multipliers, budget = {}, {"epsilons": (0.01, 1000), "delta": 1e-5, "train_nodes": 900}
    for accountant in ACCOUNTANTS:
        summary = calibrate(
            models=model, **budget, **heeded(model, batch_size=20), accountant=accountant
        ).summary
        assert (summary["epsilon_spent"] / summary["epsilon"]).between(0.99, 1).all()
        multipliers[accountant] = summary["noise_multiplier"]
    assert (multipliers["tight"] > 0).all()
    assert (multipliers["tight"] <= multipliers["rdp_improved"] * 1.001).all()
    assert (multipliers["rdp_improved"] <= multipliers["rdp"]).all()


def test_noise_is_rounded_up_to_the_float32_that_is_added():
    for multiplier in np.random.default_rng(0).random(50):
        std = NoisySum(count=1, rows_changed=2).with_multiplier(multiplier).noise_std
        assert float(np.float32(std)) == std >= multiplier * math.sqrt(2)


def test_no_hops_cost_nothing_at_edge_level_and_still_cost_at_node_level():
    summary = calibrate(
        models="gap_edp,sage_edp,gap_ndp",
        hops=0,
        epsilons=2,
        delta=1e-5,
        train_nodes=900,
        accountant="rdp",
    ).summary
    assert summary["epsilon_spent"].tolist() == pytest.approx([0, 0, 2], abs=1e-3)


def test_an_infinite_epsilon_has_no_noise():
    row = calibrate(epsilons="inf", delta=1e-5).summary.iloc[0]
    assert (row["noise_multiplier"], row["epsilon_spent"]) == (0, math.inf)


def test_sizes_from_a_graph_are_never_silently_the_demos(small):
    with pytest.raises(InputError, match="give train_nodes and delta, or a graph"):
        calibrate(small, models="gap_edp,sage_ndp")
    own = jgnnmi.Graph(features=small.features, labels=small.labels, edges=small.edges)
    summary = calibrate(own, models="gap_edp,sage_ndp").summary
    assert summary["delta"].tolist() == [1e-4, 1e-3]
    assert summary["train_nodes"].iloc[1] == 150


@pytest.mark.parametrize(("epsilon", "delta"), [(100, 1e-7), (4, 1e-30)])
def test_a_budget_beyond_the_noises_tails_says_so(epsilon, delta):
    with pytest.warns(UserWarning, match="finite tails"):
        table = calibrate(epsilons=epsilon, delta=delta, hops=1).tables["guarantees"]
    assert "finite tails" in table["not_covered"].item()
    assert calibrate(epsilons=16, delta=1e-7, hops=1).notes == ()


def test_a_delta_of_one_over_the_units_warns():
    with pytest.warns(UserWarning, match="one over the 1,000 protected units"):
        calibrate(models="sage_ndp", delta=1e-3, train_nodes=1000)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epsilons": 0}, "epsilons must be above 0"),
        ({"epsilons": "1,-1"}, "epsilons must be above 0"),
        ({"epsilons": "nan"}, "epsilons must be above 0"),
        ({"delta": 0}, "delta must be above 0 and below 1"),
        ({"delta": 1}, "delta must be above 0 and below 1"),
        ({"models": "gcn"}, "not a private method"),
        ({"models": "mlp_dp"}, "give train_nodes"),
        ({"models": "sage_ndp", "train_nodes": 50, "batch_size": 51}, "larger than the 50"),
        (
            {"models": "sage_ndp", "train_nodes": 50, "epsilons": 1e-9, "accountant": "rdp"},
            "no noise",
        ),
    ],
)
def test_a_bad_budget_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        calibrate(**{"delta": 1e-5} | settings)
