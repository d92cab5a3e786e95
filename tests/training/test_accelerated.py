"""The accelerator's branches, taken on the CPU: their results, their programs and their bytes."""

import collections
import re
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pytest
from helpers import assert_trees_close, quick_study, random_params

import jgnnmi
from jgnnmi.attacks import MLPAttack
from jgnnmi.devices import as_accelerator
from jgnnmi.nn import GAT, GCN, GraphSAGE, to_jraph
from jgnnmi.nn.edges import adjacency_of
from jgnnmi.nn.graphs import Layout, pad_graph
from jgnnmi.nn.sparse import SparseMatrix, product
from jgnnmi.training import programs, resident, sweep
from jgnnmi.training.bound import WithoutFloats
from jgnnmi.training.jobs import Job, stream

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks import agreement

GIGABYTE = 2**30
pytestmark = pytest.mark.filterwarnings("ignore:.*no better than guessing")


def name_of(run):
    if isinstance(run, WithoutFloats):
        run = run.structure.unflatten([None] * run.structure.num_leaves)
    return getattr(run, "function", run).__name__


@pytest.fixture
def widths(monkeypatch):
    """Of each program that runs, by the name of what it maps."""
    seen = collections.defaultdict(list)
    start = programs.Compilation.__init__

    def noted(self, run, *arguments):
        start(self, run, *arguments)
        seen[name_of(run)].append(self.program.rows)

    monkeypatch.setattr(programs.Compilation, "__init__", noted)
    return seen


@pytest.mark.parametrize("case", agreement.CASES)
def test_every_method_and_attack_gives_the_cpus_figures(case):
    with as_accelerator(GIGABYTE):
        differences = agreement.differences(case)
    assert differences
    assert {k: v for k, v in differences.items() if not v <= 0.01} == {}


def traffic(work, folder, capfd):
    """By JAX's own records: programs launched, and each array that went up. And what came down."""
    down, get = [], jax.device_get
    capfd.readouterr()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jax, "device_get", lambda tree: down.append(tree) or get(tree))
        options = jax.profiler.ProfileOptions()
        options.python_tracer_level = 0
        jax.config.update("jax_transfer_guard_host_to_device", "log_explicit")
        try:
            with jax.profiler.trace(folder, profiler_options=options):
                work()
        finally:
            jax.config.update("jax_transfer_guard_host_to_device", "allow")
    up = re.findall(r"host-to-device transfer.*?ShapedArray\(\w+\[(.*?)\]", capfd.readouterr().err)
    profile = jax.profiler.ProfileData.from_file(str(next(folder.rglob("*.xplane.pb"))))
    events = (e.name for plane in profile.planes for line in plane.lines for e in line.events)
    launches = sum(name.endswith("::ExecutePrepare") for name in events)
    shapes = [tuple(map(int, re.findall(r"\d+", shape))) for shape in up]
    return launches, shapes, [leaf.shape for leaf in jax.tree.leaves(down)]


def test_programs_and_transfers_grow_with_the_chunks_and_not_the_runs(tmp_path, capfd):
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=777, mean_degree=2))
    settings = {"samplers": "random", "attacks": "mlp,gap_mlp", "attack_splits": 1, "hidden": 19}
    found = {}
    for runs in (8, 64):

        def work(runs=runs):
            quick_study(graph, splits=runs, epochs=2, attack_epochs=1, **settings)

        with as_accelerator(GIGABYTE):
            found[runs] = launches, up, down = traffic(work, tmp_path / str(runs), capfd)
        assert 4 <= launches < 12
        assert [shape for shape in up if 777 in shape] == [(201, 777)]  # the features, once
        assert not [shape for shape in up + down if 19 in shape]  # weights
        assert not [shape for shape in up if shape[-1:] == (3,) and len(shape) > 1]  # logits
    assert [len(each) for each in found[8][1:]] == [len(each) for each in found[64][1:]]
    assert found[8][0] == found[64][0]
    # What a run must have of its own is its split: far less than its features or its weights.
    few, many = (4 * sum(map(np.prod, up + down)) for _, up, down in found.values())
    assert (many - few) / 56 < 4 * 777 * 19 / 2


def test_shadows_blind_models_and_the_learned_attack_share_programs_too(small, widths):
    settings = {"samplers": "random", "edge_access": "all_edges", "attack_splits": 1, "epochs": 2}
    with as_accelerator(GIGABYTE):
        quick_study(small, splits=12, attacks="learned", shadows=20, **settings)
    assert sorted(widths["fit"]) == [12, 12, 20]
    assert sum(map(len, widths.values())) < 55  # with the planted leak, as little is found


def test_three_attackers_are_not_filled_up_and_the_memory_decides_the_width(small, widths):
    def run(seed):
        return jnp.sin(seed * jnp.arange(100_000.0)).cumsum()[::999].std()

    with as_accelerator(GIGABYTE):
        settings = {"samplers": "random", "edge_access": "all_edges", "splits": 1}
        quick_study(small, attacks=MLPAttack(), attack_splits=3, **settings)
        whole = sweep(run, np.arange(300, dtype="f4"))
    with as_accelerator(GIGABYTE // 20):
        np.testing.assert_allclose(sweep(run, np.arange(300, dtype="f4")), whole, rtol=1e-4)
    assert widths["_fit_and_score"] == [3]
    assert widths["run"][0] == 300 and 10 < widths["run"][1] <= 0.6 * GIGABYTE / 20 / 400_000


def test_runs_hold_no_copy_of_the_features(widths):
    graph = jgnnmi.generate(jgnnmi.DemoConfig(nodes=1000, classes=3, features=4000))
    with as_accelerator(128 * 2**20):  # 16 copies of the members' rows would fill it
        quick_study(graph, splits=16, samplers="random", attacks="loss", hidden=2, epochs=2)
    assert widths["fit"] == [16]


def test_results_past_their_share_of_the_memory_move_to_the_host_and_still_serve():
    jobs = (Job(n, jnp.negative, np.full(1000, n, "f4"), (), 2) for n in range(8))
    with as_accelerator(100_000):
        rows = [row for _, row in stream(jobs, resident=True)]
        assert [row.stack.on_device is None for row in rows] == [True] * 4 + [False] * 4
        again = stream(
            Job(None, jnp.sum, row, (), None) for row in [*rows[::-1], np.ones(1000, "f4")]
        )
        assert [total for _, total in again] == [*range(-7000, 1, 1000), 1000]
    assert isinstance(rows[0], resident.Resident)


def test_divergence_is_seen_on_the_device(small):
    class Broken(jgnnmi.methods.GCNMethod):
        def fit(self, run):
            weights = super().fit(run).weights
            return jgnnmi.methods.Fitted(weights | {"unread": {"weight": jnp.array(jnp.inf)}})

    with as_accelerator(GIGABYTE), pytest.warns(UserWarning, match="diverged"):
        results = jgnnmi.train(small, jgnnmi.TrainConfig(models=Broken(epochs=1), repeats=2))
    assert results.summary["diverged"].item() == 2


def test_saved_models_and_shadows_come_whole_from_the_device(small, tmp_path):
    settings = {"attacks": "lira", "shadows": 2, "samplers": "random", "edge_access": "all_edges"}
    settings |= {"shadow_dir": tmp_path / "pool", "save_models": True}
    with as_accelerator(GIGABYTE):
        first, second = (quick_study(small, tmp_path / name, **settings) for name in "ab")
    np.testing.assert_allclose(first.summary["auc"], second.summary["auc"], atol=1e-3)
    saved = jgnnmi.load_model(tmp_path / "a" / first.tables["models"]["saved_model"][0])
    logits = saved.method.predict(saved.weights, saved.query(small))[:200]
    accuracy = first.runs[["train_acc", "test_acc"]].iloc[0].mean()
    assert (logits.argmax(axis=1) == small.labels).mean() == pytest.approx(accuracy)


@pytest.mark.parametrize("model", [GCN(3, 4), GraphSAGE(3, 4), GAT(3, 4, heads=2)])
def test_padding_adds_to_no_row_more_than_once(small, model):
    graph = pad_graph(small.features, small.adjacency, Layout(201, 4096, None, False))
    params, indices = random_params(model, graph), []

    def noted(primitive, *arguments, **options):
        if not isinstance(arguments[1], jax.core.Tracer):
            indices.append(np.ravel(arguments[1]))
        return bind(primitive, *arguments, **options)

    def loss(params, graph):
        return jnp.sum(model.apply(params, graph)[:200] ** 2)

    expected = jax.jit(jax.grad(loss))(params, to_jraph(small, "jraph"))
    program = jax.make_jaxpr(jax.grad(loss))(params, graph)
    bind = type(jax.lax.scatter_add_p).bind
    with pytest.MonkeyPatch.context() as patch, jax.disable_jit():
        patch.setattr(jax.lax.scatter_add_p, "bind", noted.__get__(jax.lax.scatter_add_p), False)
        found = jax.core.eval_jaxpr(
            program.jaxpr, program.consts, *jax.tree.leaves((params, graph))
        )
    assert_trees_close(found, jax.tree.leaves(expected), 1e-3)
    assert len(indices) >= 3 and max((each == 200).sum() for each in indices) == 1


def test_repeats_of_a_real_loop_keep_their_weight():
    senders, receivers = np.array([[1, 0, 1, 1, 1], [1, 1, 0, 1, 1]])
    graph = jraph.GraphsTuple(np.eye(2, dtype="f4"), None, receivers, senders, None, [2], [5])
    np.testing.assert_array_equal(product(adjacency_of(graph), graph.nodes), [[0, 1], [1, 3]])


@pytest.mark.parametrize(("entries", "is_dense"), [(39, False), (40, True)])
def test_a_product_is_dense_by_density_and_device_and_then_at_full_precision(entries, is_dense):
    places = np.arange(entries)
    matrix = SparseMatrix(places, places, np.ones(entries, "f4"), (100, 100))

    def text():
        return jax.jit(lambda *given: product(*given)).lower(matrix, np.eye(100)).as_text()

    assert "dot_general" not in text()
    with as_accelerator(GIGABYTE):
        assert ("HIGHEST" in text()) == ("dot_general" in text()) == is_dense


def test_the_deterministic_mode_reaches_the_compiler(small, monkeypatch):
    given, compile = [], jax.stages.Lowered.compile
    monkeypatch.setattr(
        jax.stages.Lowered, "compile", lambda self, o: given.append(o) or compile(self, o)
    )
    for deterministic in (True, False):
        given.clear()
        quick_study(small, samplers="random", attacks="loss", deterministic=deterministic)
        assert {each.get("xla_gpu_deterministic_ops", False) for each in given} == {deterministic}
