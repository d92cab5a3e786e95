"""`prepare_trainings` stacks seeds, splits and epsilons over one copy of the graph."""

import dataclasses

import jax
import numpy as np
import pytest
from helpers import LIGHT_GAP, build_method

import jgnnmi
from jgnnmi import InputError
from jgnnmi.methods import prepare_training, prepare_trainings
from jgnnmi.privacy import Budget

TRAIN = np.arange(200) < [[90], [150]]
VALIDATION = np.arange(200) >= [[160], [180]]
BUDGETS = [Budget(epsilon, 1e-4, accountant="rdp") for epsilon in (1, 8)]


def answers(method):
    def fit_and_predict(run, query):
        fitted = method.fit(run)
        return method.predict(fitted.weights, query, fitted.cache)

    return fit_and_predict


def test_each_of_unequal_splits_gets_what_it_gets_alone(small):
    method = build_method("gap_edp", 3, LIGHT_GAP | {"weight_decay": 0.01})
    runs = prepare_trainings(method, small, TRAIN, VALIDATION, budgets=BUDGETS, seeds=[3, 4])
    assert runs.training.graph.nodes.shape == (201, 60) and runs.training.graph.senders.ndim == 1
    found = jax.jit(jax.vmap(answers(method), runs.in_axes))(runs.training, runs.first_query)
    *alone, guarantee = prepare_training(
        method, small, TRAIN[0], VALIDATION[0], budget=BUDGETS[0], seed=3
    )
    np.testing.assert_allclose(found[0], jax.jit(answers(method))(*alone), atol=1e-4)
    assert runs.guarantees[0] == guarantee and runs.guarantees[1].epsilon == pytest.approx(8)


def test_dp_sgd_is_accounted_for_the_largest_split_and_each_run_has_its_own_secrets(small):
    method = build_method("gap_ndp", 3, LIGHT_GAP | {"max_degree": 2, "batch_size": 50})
    runs = prepare_trainings(method, small, TRAIN, budgets=BUDGETS[1])
    assert [each.mechanisms["classifier"].population for each in runs.guarantees] == [150, 150]
    for own in (jax.random.key_data(runs.training.secret_key), runs.training.graph.senders):
        assert len(own) == 2 and (own[0] != own[1]).any()
    assert runs.training.graph.nodes.ndim == 2
    mapped = jax.vmap(answers(method), runs.in_axes)
    assert jax.eval_shape(mapped, runs.training, runs.first_query).shape == (2, 201, 3)


@pytest.mark.parametrize("kernels", ["off", "on"])
def test_noisy_edges_of_any_number_share_a_shape(kernels):
    edges = np.transpose(np.triu_indices(40, 1))[:256]  # which just fill their room
    graph = jgnnmi.Graph(features=np.eye(40), labels=np.arange(40) % 3, edges=edges)
    method, train = build_method("sage_edp", 3, {}), np.arange(40) < 30
    with jgnnmi.use_kernels(kernels):
        runs = prepare_trainings(method, graph, train, budgets=BUDGETS[0], seeds=range(8))
        alone = [
            prepare_training(method, graph, train, budget=BUDGETS[0], seed=s) for s in range(8)
        ]
    assert len({len(each.training.graph.senders) for each in alone}) > 1
    for stacked, own in zip(runs.training.graph.senders, alone, strict=True):
        senders = own.training.graph.senders
        assert (stacked[: len(senders)] == senders).all() and (stacked[len(senders) :] == 40).all()


def test_lists_of_different_lengths_are_refused(small):
    with pytest.raises(InputError, match="one for each run"):
        prepare_trainings(build_method("gap_edp", 3, {}), small, TRAIN, seeds=[1, 2, 3])


def test_a_guarantee_gives_its_rdp_curve(small):
    import dp_accounting

    def guarantee(name, **settings):
        method = build_method(name, 3, {"hops": 2, **settings})
        return prepare_training(method, small, TRAIN[1], budget=BUDGETS[1], seed=0).guarantee

    orders, edges = np.array([1.5, 2, 32]), guarantee("gap_edp")
    one_release = 2 * 2 * orders / (2 * edges.noise_multiplier**2)  # two hops, two rows an edge
    assert edges.rdp(orders) == pytest.approx(one_release)
    assert edges.after_queries(2).rdp(2) == pytest.approx(3 * one_release[1])

    nodes = guarantee("mlp_dp", batch_size=30, epochs=2)
    step = dp_accounting.GaussianDpEvent(nodes.noise_multiplier)
    accountant = dp_accounting.rdp.RdpAccountant(orders)
    accountant.compose(dp_accounting.PoissonSampledDpEvent(0.2, step), 10)
    assert nodes.rdp(orders) == pytest.approx(accountant.rdp)

    assert guarantee("sage_edp").rdp(orders) == pytest.approx([8, 8, 8])
    bare = {name: m.replace(noise_std=0.0) for name, m in edges.mechanisms.items()}
    assert dataclasses.replace(edges, mechanisms=bare).rdp(2) == np.inf
    with pytest.raises(InputError, match="above 1"):
        edges.rdp([1, 2])
