import dataclasses
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_trees_close, build_method, dense

import jgnnmi
from jgnnmi import InputError
from jgnnmi._cpu.losses import cross_entropy_by_rows, cross_entropy_kernel
from jgnnmi.methods.entry_points import Outcome
from jgnnmi.methods.training_jobs import (
    Request,
    largest_sizes,
    training_jobs,
)
from jgnnmi.nn import GAT, GCN, GraphSAGE, to_jraph
from jgnnmi.privacy.budget import Budget
from jgnnmi.seeds import Randomness
from jgnnmi.splits.samplers import RandomNodes
from jgnnmi.tasks import NodeClassification
from jgnnmi.training import Run, sweep
from jgnnmi.training.jobs import Job, stream
from jgnnmi.training.losses import mean_cross_entropy
from jgnnmi.training.programs import Compilation, Devices

LOSSES = mean_cross_entropy.__wrapped__, cross_entropy_by_rows, cross_entropy_kernel


@pytest.mark.parametrize("backend", ["csr", "jraph"])
@pytest.mark.parametrize("model", [GCN(3, 8, dropout=0.3), GAT(3, 4, heads=2)], ids=["gcn", "gat"])
def test_vmap_and_the_sweep_equal_a_loop(awkward, model, backend):
    run, graph = Run(model, epochs=10), to_jraph(awkward, backend)
    keys = jax.random.split(jax.random.key(0), 3)
    jitted = jax.jit(run)
    looped = [jitted(key, graph, awkward.labels) for key in keys]
    expected = jax.tree.map(lambda *leaves: np.stack(leaves), *looped)
    assert len(set(expected.losses[:, -1])) == 3
    vmapped = jax.jit(jax.vmap(run, (0, None, None)))(keys, graph, awkward.labels)
    assert_trees_close(vmapped, expected, 1e-4)
    assert_trees_close(sweep(run, keys, graph, awkward.labels, chunk_size=2), expected, 1e-4)


def scaled(inputs, scale):
    return {"sum": scale * (inputs["a"] + inputs["b"].sum())}


@pytest.mark.parametrize("chunk_size", [None, 1, 3, 7, 100])
def test_any_chunk_size_keeps_every_run_in_order(chunk_size):
    inputs = {"a": np.arange(7), "b": jnp.ones((7, 2))}
    assert sweep(scaled, inputs, 10, chunk_size=chunk_size)["sum"].tolist() == [*range(20, 90, 10)]


@pytest.mark.parametrize("inputs", [(np.ones(2), np.ones(3)), np.ones(0), 1.0, ()])
def test_inputs_need_one_first_axis(inputs):
    with pytest.raises(InputError, match="share a first axis"):
        sweep(jnp.sum, inputs)


def test_a_stream_mixes_functions_shapes_and_shared_arrays():
    two, three = np.float32(2), np.float32(3)
    jobs = [
        Job("a", jnp.multiply, np.ones(1), (two,), 2),
        Job("b", jnp.multiply, np.ones(1), (three,), 2),
        Job("c", jnp.multiply, np.ones(2), (three,), 2),
        Job("d", jnp.add, np.ones(2), (three,), 2),
    ]
    results = [(tag, result.tolist()) for tag, result in stream(jobs)]
    assert results == [("a", [2]), ("b", [3]), ("c", [3, 3]), ("d", [4, 4])]


def test_a_stream_reads_only_a_little_ahead_and_traces_once():
    traces = []

    def double(value):
        traces.append(value)
        return 2 * value

    endless = (Job(n, double, np.float32(n), (), 3) for n in itertools.count())
    assert [result for _, result in itertools.islice(stream(endless), 10)] == [*range(0, 20, 2)]
    assert len(traces) == 1


def test_a_later_program_compiles_while_an_earlier_one_does(monkeypatch):
    both, compiled = threading.Barrier(2, timeout=60), jax.stages.Lowered.compile

    def compile_together(*arguments):
        both.wait()
        return compiled(*arguments)

    monkeypatch.setattr("jgnnmi.training.dispatch.usable_cores", lambda: 2)
    monkeypatch.setattr(jax.stages.Lowered, "compile", compile_together)
    jobs = [Job(n, jnp.negative if n < 5 else jnp.square, np.float32(n)) for n in range(7)]
    assert [result for _, result in stream(jobs)] == [0, -1, -2, -3, -4, 25, 36]


def plus_first(value, shared):
    return value + shared[0]


@pytest.mark.parametrize(("floats", "most_read"), [(1, 22), (2**22, 8)])
def test_a_slow_compilation_lets_a_stream_read_only_so_far(monkeypatch, floats, most_read):
    monkeypatch.setattr("jgnnmi.training.dispatch.usable_cores", lambda: 2)
    monkeypatch.setattr(Compilation, "done", lambda _: False)
    counter = itertools.count()
    next(stream(Job(n, plus_first, np.float32(n), (np.zeros(floats, "f4"),)) for n in counter))
    assert 2 < next(counter) <= most_read


def test_a_sweep_is_traced_under_the_callers_jax_settings():
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="rank_promotion"):
        sweep(lambda row: jnp.ones((3, 3)) + row, np.ones((2, 3)))


def test_a_sweep_runs_in_the_callers_precision():
    values = 1 + np.arange(3) * 1e-12
    with jax.enable_x64():
        np.testing.assert_array_equal(sweep(jnp.negative, values), -values)
    with jax.enable_x64(False):
        np.testing.assert_array_equal(sweep(jnp.negative, values), -np.ones(3, "f4"), strict=True)


def trained_weights(graph, split, model, setting, backend):
    method = build_method(model, 3, {"hidden": 4, "heads": 2, "epochs": 5})
    task = NodeClassification(graph).restrict(split, setting)
    sizes = largest_sizes([task])
    budget = Budget(epsilon=8.0, delta=1e-5, edge_unit="directed_edge", accountant="rdp")
    request = Request(None, task, method.guarantee(budget, sizes), Randomness.seeded(0))
    with jgnnmi.use_kernels("on" if backend == "csr" else "off"):
        ((_, fitted),) = stream(training_jobs(method, [request], lambda task: task, sizes, 1))
    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(fitted.weights)])


@pytest.mark.parametrize(
    ("model", "backend"),
    [("gcn", "csr"), ("sage", "csr"), ("gat", "csr"), ("gcn", "jraph"), ("mlp_dp", "csr")],
)
def test_inductive_weights_do_not_depend_on_non_members(small, model, backend):
    split = RandomNodes()(np.random.default_rng(0), small, 100)
    changed = dataclasses.replace(
        small,
        features=np.where(split.members[:, None], dense(small.features), 9.0),
        labels=np.where(split.members, small.labels, (small.labels + 1) % 3),
        edges=split.edges,
    )
    before, after = (
        trained_weights(g, split, model, "inductive", backend) for g in (small, changed)
    )
    np.testing.assert_array_equal(before, after)


def test_transductive_weights_depend_on_non_members_features_but_not_labels(small):
    split = RandomNodes()(np.random.default_rng(0), small, 100)
    relabelled = dataclasses.replace(small, labels=np.where(split.members, small.labels, 0))
    scaled_up = dataclasses.replace(
        small, features=dense(small.features) * (2 - split.members[:, None])
    )
    first, same, other = (
        trained_weights(graph, split, "gcn", "transductive", "csr")
        for graph in (small, relabelled, scaled_up)
    )
    np.testing.assert_array_equal(first, same)
    assert np.abs(first - other).max() > 1e-3


def test_a_chunk_over_the_memory_budget_runs_in_pieces(monkeypatch):
    def run(seed):
        return jnp.sort(jnp.sin(seed * jnp.arange(100_000)))[7]

    seeds = np.arange(10, dtype=np.float32)
    arguments = run, jax.typeof(seeds[0]), (), 10, Devices.of(), ThreadPoolExecutor(1)
    whole = Compilation(*arguments).program
    monkeypatch.setattr(Devices, "memory_budget", lambda _: 1_500_000)
    narrow = Compilation(*arguments).program
    assert narrow.rows < 4 < whole.rows
    expected = whole(seeds, (), to_host=True)
    np.testing.assert_allclose(sweep(run, seeds, chunk_size=10), expected, atol=1e-6)


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize(
    ("model", "impl"),
    [
        (GCN(3, 2048), "threefry2x32"),
        (GCN(3, 2048), "rbg"),
        (GraphSAGE(3, 5), "threefry2x32"),
        (GAT(3, 4, heads=2), "threefry2x32"),
    ],
)
def test_initial_weights_from_a_kernel_are_flaxs_own(awkward, model, impl):
    key, graph = jax.random.key(1, impl=impl), to_jraph(awkward, "csr")
    ours = jax.jit(lambda key, graph: Run(model)._parts(graph)[1](key))(key, graph)
    assert_trees_close(ours, jax.jit(model.init)(key, graph), 1e-7)


@pytest.mark.usefixtures("optimised")
@pytest.mark.parametrize(("rows", "classes"), [(1, 1), (70, 7), (9, 64), (9, 65), (500_000, 2)])
def test_each_form_of_the_loss_is_optaxs(rows, classes):
    rng = np.random.default_rng(rows)
    logits = (50 + 30 * rng.normal(size=(rows, classes))).astype(np.float32)
    labels = np.append(0, rng.integers(-1, classes, rows - 1))

    def plain(logits):
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean(
            where=labels >= 0
        )

    expected = jax.jit(jax.value_and_grad(plain))(logits)
    for loss in LOSSES:
        assert_trees_close(jax.jit(jax.value_and_grad(loss))(logits, labels), expected, 1e-5)


@pytest.mark.parametrize("loss", LOSSES)
def test_no_label_gives_no_loss(loss):
    found = jax.value_and_grad(loss)(jnp.ones((3, 2)), jnp.full(3, -1))
    assert_trees_close(found, (0.0, np.zeros((3, 2))), 0)


@pytest.mark.parametrize(("weight", "diverged"), [(1, False), (np.inf, True), (np.nan, True)])
def test_one_weight_that_is_not_finite_means_divergence(weight, diverged):
    weights = {"count": np.int32(1), "kernel": np.array([0, weight], np.float32)}
    assert Outcome(weights, np.False_, None).diverged is diverged
    assert Outcome(weights, np.True_, None).diverged


@pytest.mark.parametrize("kind", [bool, np.uint8, np.float32])
def test_labels_of_any_type_give_the_same_loss(kind):
    logits, labels = jnp.arange(6.0).reshape(3, 2), np.array([0, 1, 1])
    expected = mean_cross_entropy(logits, labels)
    for loss in LOSSES:
        assert loss(logits, labels.astype(kind)) == pytest.approx(expected)
