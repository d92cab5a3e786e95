"""`verify` passes the real methods, and catches each of them when it is broken on purpose."""

import jax.numpy as jnp
import pandas as pd
import pytest
from helpers import assert_legible

import jgnnmi
from jgnnmi import InputError, VerifyConfig
from jgnnmi.cli.main import main
from jgnnmi.methods import gap, querying
from jgnnmi.privacy import aggregation
from jgnnmi.privacy.mechanisms import NoisySum
from jgnnmi.training import private_sgd, programs

pytestmark = pytest.mark.usefixtures("optimised")


def verdicts(**settings):
    runs = jgnnmi.verify(VerifyConfig(**{"trials": 2000, "accountant": "rdp"} | settings)).runs
    return dict(zip(runs["check"], runs["verdict"] == "violated", strict=True))


@pytest.fixture
def sabotage(monkeypatch):
    """Replaces a part of the library. No program that was traced before or meanwhile is reused."""

    def forget():
        programs._jitted.cache_clear()
        aggregation._aggregate.clear_cache()

    forget()
    yield monkeypatch.setattr
    forget()


def test_one_hop_at_epsilon_four_is_bounded_closely_by_default(tmp_path, capsys):
    flags = ["--models=gap_edp", "--hops=1", "--epsilons=4", "--delta=1e-7"]
    assert main(["verify", *flags, f"--out={tmp_path}"]) == 0
    (row,) = pd.read_csv(tmp_path / "summary.csv").itertuples()
    assert (row.trials, row.confidence, row.bound) == (20_000, 0.95, "gaussian")
    assert 3.2 <= row.epsilon_lower < 4
    assert row.verdict == "no violation found"
    assert "no proof of privacy" in capsys.readouterr().out
    assert "gap_edp at ε = 4: no violation found." in (tmp_path / "report.html").read_text()
    assert_legible(jgnnmi.report.plot_verification(jgnnmi.load_results(tmp_path)))


@pytest.mark.parametrize(
    ("settings", "checks"),
    [
        ({"models": "gap_edp", "edge_unit": "directed"}, "aggregation queries"),
        ({"models": "gap_edp", "game": "one_run", "checks": "aggregation"}, "aggregation"),
        ({"models": "sage_edp", "epsilons": 2, "trials": 500}, "perturbation"),
        ({"models": "gap_ndp", "checks": "aggregation,gradient"}, "aggregation gradient"),
        ({"models": "sage_ndp", "checks": "aggregation,gradient"}, "aggregation gradient"),
        ({"models": "mlp_dp", "checks": "method", "trials": 500}, "method"),
    ],
)
def test_the_real_methods_pass_and_the_canaries_are_seen(settings, checks):
    runs = jgnnmi.verify(VerifyConfig(**{"trials": 2000, "accountant": "rdp"} | settings)).runs
    assert " ".join(runs["check"]) == checks
    assert set(runs["verdict"]) == {"no violation found"}
    assert (runs["epsilon_lower"] > 0).all()


def test_half_the_noise_is_caught_and_sets_the_exit_status(sabotage, tmp_path):
    normal = aggregation.standard_normal
    sabotage(aggregation, "standard_normal", lambda *arguments: normal(*arguments) / 2)
    assert (
        main(["verify", "--trials=2000", "--checks=aggregation", "--noreport", f"--out={tmp_path}"])
        == 1
    )


def test_one_directions_noise_for_an_undirected_edge_is_caught(monkeypatch):
    monkeypatch.setattr(
        gap, "NoisySum", lambda count, rows_changed: NoisySum(count=count, rows_changed=1)
    )
    assert verdicts(accountant="tight", checks="aggregation") == {"aggregation": True}


def test_a_missing_normalisation_is_caught(sabotage):
    sabotage(aggregation, "unit", lambda rows: rows)
    assert verdicts(checks="aggregation") == {"aggregation": True}


def test_noise_that_two_queries_share_is_caught(monkeypatch):
    seeded = querying.seeded_rng
    monkeypatch.setattr(querying, "seeded_rng", lambda model, *_: seeded(model))
    assert verdicts(edge_unit="directed") == {"aggregation": False, "queries": True}


def test_missing_clipping_is_caught_in_the_gradient_and_in_the_whole_method(sabotage):
    sabotage(private_sgd, "_squared_norms", lambda rows, _: jnp.zeros(len(rows)))
    assert verdicts(models="mlp_dp", checks="gradient,method", trials=500) == {
        "gradient": True,
        "method": True,
    }


def test_a_whole_training_of_gap_shows_missing_noise(sabotage):
    normal = aggregation.standard_normal
    sabotage(aggregation, "standard_normal", lambda *arguments: normal(*arguments) / 20)
    assert verdicts(checks="method", encoder="off", hops=1, trials=500) == {"method": True}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": "gcn"}, "gcn has no guarantee to verify; these have one: gap_edp, gap_ndp"),
        ({"level": "node"}, "at node level to verify; these have one: gap_ndp, sage_ndp, mlp_dp"),
        ({"models": "mlp_dp", "level": "edge"}, "these have one: gap_edp, sage_edp"),
        ({"epsilons": "inf"}, "claims nothing"),
        ({"trials": 5}, "give at least 1. trials"),
        ({"models": "sage_edp", "epsilons": 25}, "at a lower epsilon"),
        ({"checks": "gradient"}, "it has aggregation, queries, method"),
        ({"confidence": 95}, "such as 0.95"),
    ],
)
def test_what_cannot_be_verified_says_what_would_do(settings, message):
    with pytest.raises(InputError, match=message):
        jgnnmi.verify(VerifyConfig(**settings))


def test_a_folder_of_an_own_mechanism_is_not_taken_for_a_methods(tmp_path):
    config = VerifyConfig(epsilons=1, trials=100, report=False)
    jgnnmi.verify_mechanism(lambda _, x: x, config, neighbours=(0, 1), traced=False, out=tmp_path)
    with pytest.raises(InputError, match="the mechanism was <lambda>"):
        jgnnmi.verify(config, out=tmp_path)
