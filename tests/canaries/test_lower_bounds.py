"""The statistics of `verify`, and a user's own mechanisms, whose true epsilon is known."""

import math

import jax
import numpy as np
import pytest
import scipy.stats

import jgnnmi
from jgnnmi import InputError, VerifyConfig
from jgnnmi.canaries import verdicts
from jgnnmi.canaries.game import Game
from jgnnmi.privacy.claims import Claim
from jgnnmi.privacy.lower_bounds import one_run_epsilon, one_run_mu, one_run_refutes, upper_rate
from jgnnmi.privacy.mechanisms import PoissonSgd
from jgnnmi.privacy.sums import NoisySum


@pytest.mark.parametrize("errors", [0, 7, 49, 50])
def test_the_upper_rate_is_clopper_and_pearsons(errors):
    interval = scipy.stats.binomtest(errors, 50).proportion_ci(0.95)
    assert upper_rate(errors, 50, 0.025) == pytest.approx(interval.high)


@pytest.mark.parametrize(
    ("canaries", "delta", "expected"), [(100, 0, 0.702), (100, 1e-4, 0.699), (1000, 1e-4, 0.673)]
)
def test_the_one_run_bound_gives_the_examples_of_steinke_et_al(canaries, delta, expected):
    assert one_run_epsilon(canaries, 100, 75, delta, 0.05) == pytest.approx(expected, abs=1e-3)


def test_a_claimed_curve_from_the_accountant_is_the_gaussian_one_without_sampling():
    fpr = np.array([0.001, 0.1, 0.5, 0.9])
    exact = scipy.stats.norm.cdf(scipy.stats.norm.isf(fpr) - 1)
    steps = PoissonSgd(count=4, population=5, batch_size=5, clip_norm=1, noise_std=2.0)
    sums = NoisySum(count=2, rows_changed=2, noise_std=2.0)
    assert Claim.of([sums], 1e-7, "tight").least_fnr(fpr) == pytest.approx(exact)
    sampled = Claim.of([steps], 1e-7, "tight").least_fnr(fpr)
    assert (sampled <= exact).all()
    assert sampled == pytest.approx(exact, abs=0.002)


def test_dp_sgds_renyi_curve_is_dp_accountings():
    orders = np.array([1.5, 2, 3, 64, 700])
    for noise in (0.6, 30.0):
        steps = PoissonSgd(count=70, population=900, batch_size=50, clip_norm=1, noise_std=noise)
        assert steps.rdp(orders) == pytest.approx(super(PoissonSgd, steps).rdp(orders), rel=1e-7)


@pytest.mark.parametrize("judge", [verdicts.judge_pair, verdicts.judge_one_run])
def test_on_pure_noise_the_bound_is_positive_no_more_often_than_allowed(judge):
    def noise(rng, included, runs):
        return rng.normal(size=(runs * len(included), 3))

    rng, game = np.random.default_rng(0), Game(Claim(0.0, 1e-7, 0.0), noise)
    findings = [judge(game, rng, 300, 0.2) for _ in range(150)]
    for wrong in (sum(f.epsilon_lower > 0 for f in findings), sum(f.violated for f in findings)):
        assert 0 < wrong <= 0.2 * 150 + 8  # the one-run bound is exact, so it varies around 30


def laplace(rng, total):
    return total + rng.laplace(scale=0.5)


def gaussian_sum(key, rows):
    return {"sum": rows.sum(axis=0) + jax.random.normal(key, (3,))}


def test_a_numpy_mechanism_is_bounded_just_under_its_epsilon():
    def verified(epsilon):
        config = VerifyConfig(epsilons=epsilon, trials=5000)
        return jgnnmi.verify_mechanism(
            laplace, config, neighbours=(0.0, 1.0), traced=False
        ).summary.iloc[0]

    honest, boastful = verified(2), verified(1.5)
    assert (honest["verdict"], boastful["verdict"]) == ("no violation found", "violated")
    assert 1.7 < honest["epsilon_lower"] < 2


def test_only_the_gaussian_curve_shows_a_small_fault():
    rows = np.zeros((2, 3), "f4"), np.array([[0, 0, 0], [0.6, 0, -0.8]], "f4")  # so mu is 1
    config = VerifyConfig(epsilons=4, delta=1e-7)  # which claims 0.77
    verdicts = [
        jgnnmi.verify_mechanism(gaussian_sum, config, neighbours=rows, gaussian=gaussian)
        .summary["verdict"]
        .item()
        for gaussian in (False, True)
    ]
    assert verdicts == ["no violation found", "violated"]


def test_one_run_bounds_randomised_response():
    def answers(rng, included):
        return included ^ (rng.random(len(included)) < 1 / (1 + math.e))

    config = VerifyConfig(epsilons=1, game="one_run")
    row = jgnnmi.verify_mechanism(answers, config, traced=False).summary.iloc[0]
    assert row["verdict"] == "no violation found"
    assert 0.9 < row["epsilon_lower"] < 1


@pytest.mark.parametrize("game", ["pair", "one_run"])
def test_the_trials_that_the_message_asks_for_are_just_enough(game):
    def verified(trials):
        config, pair = VerifyConfig(epsilons=3, trials=trials, game=game), (0, 1)
        given = {"neighbours": pair if game == "pair" else None, "traced": False}
        return jgnnmi.verify_mechanism(lambda _, secret: secret, config, **given)

    with pytest.raises(InputError, match=r"give at least \d+ trials") as caught:
        verified(10)
    fewest = int(str(caught.value).partition("at least ")[2].split()[0])
    with pytest.raises(InputError, match=f"at least {fewest} trials"):
        verified(fewest - 1)
    # In one run the coins do not fall evenly, so some guesses are wrong even so.
    assert (
        verified(fewest if game == "pair" else 4 * fewest).summary["verdict"].item() == "violated"
    )


@pytest.mark.parametrize(("canaries", "guesses"), [(20, 20), (1000, 100), (10_000, 1500)])
def test_the_curves_bound_is_seldom_over_the_truth_for_the_best_attacker(canaries, guesses):
    rng, found = np.random.default_rng(0), []
    for _ in range(100):
        signs = rng.choice([-0.5, 0.5], canaries)
        seen = signs + rng.normal(size=canaries)  # a shift of 1
        surest = np.argsort(-np.abs(seen))[:guesses]
        found.append(one_run_mu(canaries, guesses, int(np.sum((seen * signs)[surest] > 0)), 0.1))
    assert np.mean(np.array(found) > 1) <= 0.1
    assert np.median(found) > {20: -1, 1000: 0.55, 10_000: 0.68}[canaries]


def test_under_a_pure_epsilon_the_curves_test_is_no_bolder_than_the_exact_binomial():
    curve, chance = Claim(1, 0).least_fnr, math.e / (1 + math.e)
    fewest = next(right for right in range(201) if one_run_refutes(curve, 200, 200, right, 0.05))
    assert 0.002 < scipy.stats.binom.sf(fewest - 1, 200, chance) <= 0.05


@pytest.mark.parametrize(("noise", "verdict"), [(1, "no violation found"), (0.5, "violated")])
def test_one_run_tests_a_whole_curve_and_says_what_it_assumes(noise, verdict):
    def counts(key, included):
        return included + noise * jax.random.normal(key, included.shape)

    config = VerifyConfig(epsilons=4.38, delta=1e-5, game="one_run", trials=10_000)  # a shift of 1
    (row,) = jgnnmi.verify_mechanism(counts, config, gaussian=True).runs.to_dict("records")
    assert (row["verdict"], row["bound"]) == (verdict, "one_run_gaussian")
    assert row["epsilon_lower_general"] < row["epsilon_lower"]
