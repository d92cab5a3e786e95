"""`Run` and `PrivateRun` with a user's own model, optimiser and loss, against plain loops."""

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest
from flax import nnx
from helpers import assert_trees_close

from jgnnmi import InputError
from jgnnmi.nn import GCN, MLP, to_jraph
from jgnnmi.privacy import PoissonSgd
from jgnnmi.training import PrivateRun, Run, sweep

KEY = jax.random.key(0)
TRAINED = np.arange(200) < 30


@pytest.fixture(scope="module")
def graph(small):
    return to_jraph(small, "jraph")


@pytest.fixture(scope="module")
def labels(small):
    return np.where(TRAINED, small.labels, -1)


def hinge(logits, labels):
    return optax.losses.multiclass_hinge_loss(logits, labels)


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, graph, train):
        return nn.Dense(3)(nn.BatchNorm(not train, momentum=0.5)(graph.nodes))


class Stack(nnx.Module):
    def __init__(self, rngs, dropout=0.0, norm=nnx.BatchNorm):
        self.layers = nnx.List([nnx.Linear(60, 8, rngs=rngs), nnx.Linear(8, 3, rngs=rngs)])
        self.norm, self.dropout = norm(8, rngs=rngs), nnx.Dropout(dropout, rngs=nnx.Rngs(5))

    def __call__(self, graph):
        rows = self.norm(self.layers[0](getattr(graph, "nodes", graph)))
        return self.layers[1](self.dropout(nnx.relu(rows)))


def test_state_an_optimiser_and_a_loss_follow_a_plain_loop(graph, labels):
    model, optimizer = Normalised(), optax.sgd(optax.linear_schedule(0.5, 0.1, 4), momentum=0.9)
    found = Run(model, epochs=4, optimizer=optimizer, loss=hinge)(KEY, graph, labels)

    def loss(params, variables):
        logits, state = model.apply(variables | {"params": params}, graph, True, mutable=True)
        return hinge(logits[TRAINED], labels[TRAINED]).mean(), state

    variables = model.init(jax.random.split(KEY)[0], graph, False)
    moments = optimizer.init(variables["params"])
    for _ in range(4):
        gradients, variables = jax.grad(loss, has_aux=True)(variables["params"], variables)
        updates, moments = optimizer.update(gradients, moments)
        variables["params"] = optax.apply_updates(variables["params"], updates)
    assert_trees_close(found.params, variables)
    assert found.params["batch_stats"]["BatchNorm_0"]["mean"].any()


def test_an_nnx_module_trains_as_in_nnx_and_is_left_as_it_was(graph, labels):
    model = Stack(nnx.Rngs(1))
    run = Run(model, epochs=3, optimizer=optax.sgd(0.3), loss=hinge)
    found = run.predict(jax.jit(run)(KEY, graph, labels).params, graph)

    optimizer = nnx.Optimizer(model, optax.sgd(0.3), wrt=nnx.Param)
    for _ in range(3):
        slope = nnx.grad(lambda m: hinge(m(graph)[TRAINED], labels[TRAINED]).mean())(model)
        optimizer.update(model, slope)
    model.eval()
    np.testing.assert_allclose(found, model(graph), atol=1e-5)
    assert Run(model) != Run(model)  # it may have changed, so no program is shared


def test_an_nnx_function_gives_each_key_its_weights_and_each_epoch_its_dropout(graph, labels):
    run = Run(lambda rngs: Stack(rngs, dropout=0.5), epochs=3, optimizer=optax.set_to_zero())
    params, losses = sweep(run, jax.random.split(KEY), graph, labels, chunk_size=2)
    first, second = params["params"]["layers"]["0"]["kernel"]
    assert not np.allclose(first, second)
    assert len(np.unique(losses)) == 6


def test_an_optimiser_with_a_line_search_gets_the_loss(graph, labels):
    losses = Run(MLP(3, layers=1), epochs=8, optimizer=optax.lbfgs())(KEY, graph, labels).losses
    assert (np.diff(losses) < 0).all()
    assert losses[-1] < 0.1


@pytest.mark.parametrize("backend", ["csr", "jraph"])
def test_traced_numbers_give_what_fixed_ones_do(small, labels, backend):
    def trained(rate, decay, dropout):
        run = Run(GCN(3, 4, dropout=dropout), epochs=4, learning_rate=rate, weight_decay=decay)
        return run(KEY, to_jraph(small, backend), labels)

    settings = [(0.01, 0.0, 0.0), (0.05, 0.1, 0.5)]
    together = jax.jit(jax.vmap(trained))(*np.array(settings, "f4").T)
    fixed = (jax.jit(trained, static_argnums=(0, 1, 2))(*each) for each in settings)
    apart = jax.tree.map(lambda *each: np.stack(each), *fixed)
    assert_trees_close(together, apart, 1e-4)


def test_early_stopping_keeps_the_best_epoch_and_stops_after_its_patience(small, graph, labels):
    validation, model = np.where(TRAINED, -1, small.labels), MLP(3, hidden=8)
    settings = {"learning_rate": 0.1, "weight_decay": 0.0}
    params = model.init(jax.random.split(KEY)[0], graph)
    optimizer, history = optax.adam(0.1), []
    moments = optimizer.init(params)

    @jax.jit
    @jax.value_and_grad
    def loss(params, part):
        each = optax.softmax_cross_entropy_with_integer_labels(
            model.apply(params, graph), small.labels
        )
        return each.mean(where=part)

    for _ in range(30):
        updates, moments = optimizer.update(loss(params, TRAINED)[1], moments)
        params = optax.apply_updates(params, updates)
        history.append((loss(params, ~TRAINED)[0], params))
    best = np.argmin([value for value, _ in history])
    assert 0 < best < 20

    for patience, epochs_run in ((None, 30), (4, best + 5)):
        found = Run(model, epochs=30, patience=patience, **settings)(KEY, graph, labels, validation)
        assert_trees_close(found.params, history[best][1], 1e-3)
        assert np.isfinite(found.losses).sum() == epochs_run


@pytest.mark.parametrize(
    ("settings", "validation", "message"),
    [
        ({"patience": 3}, None, "patience needs validation"),
        ({}, ~TRAINED, "not a mask"),
        ({}, np.full(200, -1), "no validation node"),
        ({}, np.zeros(3, int), "validation labels have shape"),
        ({"loss": lambda *given: hinge(*given).mean()}, None, "a number for each node"),
        ({"model": "gcn"}, None, "must be a flax module"),
        ({"model": lambda rngs: GCN(3)}, None, "must build an nnx.Module"),
    ],
)
def test_a_misfit_is_named(graph, labels, settings, validation, message):
    with pytest.raises(InputError, match=message):
        Run(**{"model": MLP(3)} | settings)(KEY, graph, labels, validation)


WHOLE_BATCHES = PoissonSgd(count=3, population=200, batch_size=200, clip_norm=1e6)


@pytest.mark.parametrize("model", [MLP(3, 4), lambda rngs: Stack(rngs, norm=nnx.LayerNorm)])
def test_dp_sgd_without_noise_or_clipping_is_plain_descent(small, graph, model):
    settings, init_key = {"optimizer": optax.sgd(0.5), "loss": hinge}, jax.random.split(KEY)[0]
    found = PrivateRun(model, **settings)(init_key, KEY, graph.nodes, small.labels, WHOLE_BATCHES)
    assert_trees_close(found, Run(model, epochs=3, **settings)(KEY, graph, small.labels).params)


def test_dp_sgd_starts_from_weights_that_hold_no_example(small, graph):
    class Centred(nn.Module):
        @nn.compact
        def __call__(self, rows):
            return nn.Dense(3)(rows - self.param("centre", lambda _: rows.mean(axis=0)))

    run = PrivateRun(Centred(), optimizer=optax.set_to_zero())
    assert not run(KEY, KEY, graph.nodes, small.labels, WHOLE_BATCHES)["params"]["centre"].any()


def test_dp_sgd_refuses_state_and_another_population(small, graph):
    with pytest.raises(InputError, match="keeps state"):
        PrivateRun(Stack)(KEY, KEY, graph.nodes, small.labels, WHOLE_BATCHES)
    with pytest.raises(InputError, match="each of the mechanism's 200 examples"):
        PrivateRun(MLP(3))(KEY, KEY, graph.nodes[:50], small.labels[:50], WHOLE_BATCHES)


@pytest.mark.parametrize("number", ["learning_rate", "weight_decay"])
def test_adams_numbers_are_refused_beside_another_optimiser(number):
    with pytest.raises(InputError, match=f"{number} is Adam's"):
        Run(GCN(3), optimizer=optax.sgd(0.1), **{number: 0.01})


@pytest.mark.parametrize("backend", ["jraph", "csr"])
def test_a_label_without_a_logit_trains_nothing(awkward, backend):
    run, graph = Run(GCN(2, hidden=2), epochs=2), to_jraph(awkward, backend)
    fitting = awkward.labels.clip(max=1)
    for given in ([awkward.labels], [fitting, awkward.labels], [np.where(fitting, -100, 0)]):
        with pytest.raises(InputError, match="the model has 2 classes"):
            jax.eval_shape(lambda given=given: run(KEY, graph, *given))
    traced = jax.jit(run)(KEY, graph, fitting, awkward.labels)
    assert np.isnan(traced.losses).all() and np.isnan(run.predict(traced.params, graph)).all()


def test_dp_sgd_refuses_a_label_without_a_logit(awkward):
    steps = PoissonSgd(count=1, population=30, batch_size=8, clip_norm=1.0)
    with pytest.raises(InputError, match="the model has 2 classes"):
        PrivateRun(nn.Dense(2))(KEY, KEY, awkward.features, awkward.labels, steps)
