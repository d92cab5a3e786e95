"""`verify` passes the real methods, and catches each of them when it is broken on purpose."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import NoisyCentroids, assert_legible, printed

import jgnnmi
from jgnnmi import InputError, VerifyConfig
from jgnnmi.cli.main import main
from jgnnmi.keys import as_key
from jgnnmi.methods import entry_points, trained_model
from jgnnmi.privacy import aggregation, guarantee
from jgnnmi.seeds import Secret
from jgnnmi.training import gradient_clip, programs


def verdicts(**settings):
    runs = jgnnmi.verify(VerifyConfig(**{"trials": 2000, "accountant": "rdp"} | settings)).runs
    return dict(zip(runs["check"], runs["verdict"] == "violated", strict=True))


@pytest.fixture
def sabotage(monkeypatch):
    """Replaces a part of the library. No program that was traced before or meanwhile is reused."""

    # The other tests' programs are set aside, and so need not be traced again afterwards.
    monkeypatch.setattr(programs, "_jitted", functools.cache(programs._jitted.__wrapped__))
    aggregation._aggregate.clear_cache()
    yield monkeypatch.setattr
    aggregation._aggregate.clear_cache()


def test_one_hop_at_epsilon_four_is_bounded_closely_by_default(tmp_path, capsys, optimised):
    flags = ["--models=gap_edp", "--hops=1", "--epsilons=4", "--delta=1e-7", "--encoder=off"]
    assert main(["verify", *flags, f"--out={tmp_path}"]) == 0
    (row,) = pd.read_csv(tmp_path / "summary.csv").itertuples()
    assert (row.trials, row.confidence, row.bound) == (20_000, 0.95, "gaussian")
    assert 3.2 <= row.epsilon_lower < 4
    assert (row.verdict, row.checks) == ("no violation found", "aggregation queries keys bypass")
    assert "no proof of privacy" in capsys.readouterr().out
    assert "gap_edp at ε = 4: no violation found." in (tmp_path / "report.html").read_text()
    assert_legible(jgnnmi.report.plot_verification(jgnnmi.load_results(tmp_path)))


@pytest.mark.parametrize(
    ("settings", "checks"),
    [
        ({"edge_unit": "directed", "checks": "aggregation,queries"}, "aggregation queries"),
        ({"models": "gap_edp", "game": "one_run", "checks": "aggregation"}, "aggregation"),
        ({"models": "sage_edp", "epsilons": 2, "trials": 500}, "perturbation"),
        ({"models": "gap_ndp", "checks": "aggregation,gradient"}, "aggregation gradient"),
        ({"models": "sage_ndp", "checks": "aggregation,gradient"}, "aggregation gradient"),
        ({"models": "mlp_dp", "checks": "method", "trials": 500, "hidden": 4}, "method"),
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
    monkeypatch.setattr("jgnnmi.privacy.sums.rows_changed", lambda *_: 1)
    assert verdicts(accountant="tight", checks="aggregation") == {"aggregation": True}


def test_a_missing_normalisation_is_caught(sabotage):
    sabotage(aggregation, "unit", lambda rows: rows)
    assert verdicts(checks="aggregation") == {"aggregation": True}


def test_noise_that_two_queries_share_is_caught(monkeypatch):
    seeded = trained_model.seeded_rng
    monkeypatch.setattr(trained_model, "seeded_rng", lambda model, *_: seeded(model))
    found = verdicts(edge_unit="directed", checks="aggregation,queries")
    assert found == {"aggregation": False, "queries": True}


def test_missing_clipping_is_caught_in_the_gradient_and_in_the_whole_method(sabotage):
    sabotage(gradient_clip, "_squared_norms", lambda rows, _: jnp.zeros(len(rows), "f4"))
    assert verdicts(models="mlp_dp", checks="gradient,method", trials=500) == {
        "gradient": True,
        "method": True,
    }


def test_a_whole_training_of_gap_shows_missing_noise(sabotage):
    normal = aggregation.standard_normal
    sabotage(aggregation, "standard_normal", lambda *arguments: normal(*arguments) / 20)
    assert verdicts(checks="method", encoder="off", hops=1, hidden=4, trials=500) == {
        "method": True
    }


@pytest.mark.parametrize("model", ["gap_ndp", "sage_ndp"])
def test_a_canary_over_the_degree_bound_shows_that_the_cut_is_not_end_to_end(
    model, tmp_path, capsys, undrawn
):
    flags = [f"--models={model}", "--checks=bounding", "--accountant=rdp", "--trials=500"]
    assert main(["verify", *flags, f"--out={tmp_path}"]) == 0
    results = jgnnmi.load_results(tmp_path)
    (canary,), (cell,) = results.tables["over_bound"].itertuples(), results.summary.itertuples()
    assert canary.verdict == "not end to end"
    assert canary.epsilon_lower > 1.2 * canary.claimed_epsilon
    assert (cell.verdict, cell.end_to_end) == ("no violation found", False)
    for text in (printed(capsys), (tmp_path / "report.html").read_text()):
        assert "is not end to end on a graph over its degree bound" in text
        assert "It does not cover" in text


@pytest.mark.parametrize(
    ("model", "module", "name", "fault"),
    [
        ("gap_ndp", guarantee, "bound_senders", "fit gets a node with 8 edges"),
        ("sage_ndp", guarantee, "bound_receivers", "fit gets a node with"),
        ("gap_ndp", trained_model, "usable_edges", "predict gets a node with 8 edges"),
    ],
)
def test_degree_bounding_that_is_switched_off_is_caught(model, module, name, fault, monkeypatch):
    monkeypatch.setattr(module, name, lambda *given: next(filter(scipy.sparse.issparse, given)))
    config = VerifyConfig(models=model, checks="bounding", trials=100, accountant="rdp")
    (row,) = jgnnmi.verify(config).runs.itertuples()
    assert (row.verdict, row.fault[: len(fault)]) == ("violated", fault)


def fit_with(change, fit=NoisyCentroids.fit):
    return NoisyCentroids, "fit", lambda self, run: fit(self, change(run))


def predict_with(change, predict=NoisyCentroids.predict):
    return (
        NoisyCentroids,
        "predict",
        lambda self, w, query, cache=None: predict(self, w, change(query), cache),
    )


def silent(inputs):
    return inputs._replace(mechanisms=jax.tree.map(jnp.zeros_like, inputs.mechanisms))


def with_short_key(key):
    return as_key(key[:2] if key.ndim else key)


def one_key_for_all_hops(key, *_, split=jax.random.split, **__):
    return jnp.stack([key] * len(split(key, *_, **__)))


@pytest.mark.parametrize(
    ("broken", "fault"),
    [
        (fit_with(lambda run: run._replace(secret_key=run.init_key)), "fit draws 0 times"),
        (predict_with(lambda q: q._replace(secret_key=jax.random.key(0))), "predict draws 0 times"),
        (fit_with(silent), "fit depends on 0 bits"),
        (predict_with(silent), "predict depends on 0 bits"),
        ((jax.random, "split", one_key_for_all_hops), "a secret key is used twice"),
        ((Secret, "draw_key", lambda _: np.zeros(8, np.uint32)), "a secret key is used twice"),
        (
            (Secret, "from_entropy", lambda *_: Secret(np.random.default_rng())),
            "fit depends on 64 bits",
        ),
        ((entry_points, "as_key", with_short_key), "fit depends on 64 bits"),
    ],
)
def test_a_fault_in_the_keys_of_fit_or_predict_is_caught(broken, fault, sabotage):
    sabotage(*broken)
    config = VerifyConfig(models=NoisyCentroids(hops=2), checks="keys", accountant="rdp")
    (row,) = jgnnmi.verify(config).runs.itertuples()
    assert (row.verdict, row.fault[: len(fault)]) == ("violated", fault)


@pytest.mark.parametrize("model", ["gap_ndp", "sage_ndp", "mlp_dp"])
def test_the_real_keys_pass(model):
    assert verdicts(models=model, checks="keys", hidden=2, epochs=1) == {"keys": False}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": "gcn"}, "gcn has no guarantee to verify; these have one: gap_edp, gap_ndp"),
        ({"level": "node"}, "at node level to verify; these have one: gap_ndp, sage_ndp, mlp_dp"),
        ({"models": "mlp_dp", "level": "edge"}, "these have one: gap_edp, sage_edp"),
        ({"epsilons": "inf"}, "claims nothing"),
        ({"trials": 5}, "give at least 1. trials"),
        ({"models": "sage_edp", "epsilons": 25}, "at a lower epsilon"),
        ({"checks": "gradient"}, "it has aggregation, queries, keys, bypass, method"),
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
