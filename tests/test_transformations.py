"""Every function that the manual calls pure, under `jit`, `vmap`, `shard_map` and `grad`."""

import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.stats
from helpers import assert_trees_close, build_method, random_params

import jgnnmi
from jgnnmi import attacks, metrics, splits
from jgnnmi.defences import DEFENCES, defend
from jgnnmi.methods import METHODS, prepare_training
from jgnnmi.nn import GAT, GCN, MLP, GraphSAGE, to_jraph, with_edge_mask, with_edge_weights
from jgnnmi.privacy import Budget, NoisySum, PoissonSgd, aggregate
from jgnnmi.training import PrivateRun, Run

ROOT, NODES = Path(__file__).parents[1], 40
DEMO = jgnnmi.generate(jgnnmi.DemoConfig(nodes=NODES, classes=3, features=12))
GRAPH, LABELS, KEY = to_jraph(DEMO), np.array(DEMO.labels), jax.random.key(0)
MEMBERS = np.arange(NODES) % 2 == 0
SHADOWS = np.random.default_rng(0).normal(size=(4, NODES, 3)).astype("f4")
SHADOW_MEMBERS = np.stack([MEMBERS, ~MEMBERS, np.roll(MEMBERS, 1), MEMBERS])
STEPS = PoissonSgd(count=3, population=NODES, batch_size=8, clip_norm=1.0, noise_std=0.1)
KNOWN = attacks.Knowledge(
    GRAPH.nodes,
    LABELS,
    [
        attacks.Shadow(attacks.Outputs(None, z), m)
        for z, m in zip(SHADOWS, SHADOW_MEMBERS, strict=True)
    ],
)


def key_of(rows):
    return jax.random.key((1000 * rows[0, 0]).astype(int))


def labels_of(rows):
    return rows.argmax(axis=1)


def split_of(rows):
    return splits.SplitMasks.induced(GRAPH, rows[:, 0] > 0)


def edge_values(rows):
    return jnp.square(rows)[GRAPH.senders, 0]


def applied(model, change):
    params = random_params(model, GRAPH)
    return lambda rows: model.apply(params, change(rows))


def scorer(attack):
    return lambda rows: attack.prepare(KNOWN)(attacks.Outputs(None, rows))


softmax = jax.nn.softmax
# Each is a function of one run's own rows of numbers. All else is shared between the runs.
SMOOTH = {
    **{
        f"{kind.__name__} by weights": applied(
            kind(3, layers=1), lambda z: with_edge_weights(GRAPH, edge_values(z))
        )
        for kind in (GCN, GraphSAGE, GAT)
    },
    "GCN by features": applied(GCN(3, hidden=2), lambda z: GRAPH._replace(nodes=jnp.tile(z, 4))),
    "aggregate": lambda z: aggregate(KEY, z, GRAPH, hops=2, noise_std=0.1),
    "LiRA": lambda z: attacks.LiRA()(z, LABELS, SHADOWS, SHADOW_MEMBERS),
    "OfflineLiRA": lambda z: attacks.OfflineLiRA()(z, LABELS, SHADOWS, SHADOW_MEMBERS),
    "BASE": lambda z: attacks.BASE()(z, LABELS, SHADOWS),
    "LeaveOneOut": lambda z: attacks.LeaveOneOut()(z, LABELS, GRAPH.nodes),
    "LiRA's scorer": scorer(attacks.LiRA()),
    "BASE's scorer": scorer(attacks.BASE()),
    "log_odds": lambda z: attacks.log_odds(z, LABELS),
    "kl_divergence": lambda z: metrics.kl_divergence(softmax(z), softmax(SHADOWS[0])),
    "js_divergence": lambda z: metrics.js_divergence(softmax(z), softmax(SHADOWS[0])),
    "true_class_log_odds": lambda z: metrics.true_class_log_odds(softmax(z), LABELS),
    "neighbour_divergence": lambda z: jnp.nan_to_num(
        metrics.neighbour_divergence(softmax(z), DEMO.edges)
    ),
}
PURE = SMOOTH | {
    "Run by key": lambda z: Run(GCN(3, hidden=2), epochs=2)(key_of(z), GRAPH, LABELS),
    "Run by labels": lambda z: Run(GAT(3, hidden=2, heads=2), epochs=2)(KEY, GRAPH, labels_of(z)),
    "Run by rate": lambda z: Run(
        MLP(3, hidden=2), epochs=2, optimizer=optax.sgd(z[0, 0] ** 2), patience=2
    )(KEY, GRAPH, LABELS, LABELS),
    "PrivateRun": lambda z: PrivateRun(nn.Dense(3))(KEY, KEY, z, LABELS, STEPS),
    "NoisySum": lambda z: NoisySum(count=2, noise_std=1.0)(key_of(z), GRAPH.nodes, GRAPH),
    "no hops": lambda z: aggregate(KEY, z, GRAPH, hops=0, noise_std=0.1),
    "with_edge_mask": applied(
        GCN(3, hidden=2), lambda z: with_edge_mask(GRAPH, edge_values(z) > 1)
    ),
    "random_split": lambda z: splits.random_split(key_of(z), GRAPH, 20),
    "snowball_split": lambda z: splits.snowball_split(
        KEY, GRAPH, LABELS, 10 + (z > 0).sum() // 3, seeds=1, restart=True
    ),
    "training_graph": lambda z: splits.training_graph(GRAPH, split_of(z))[:4],
    "query_graph": lambda z: splits.query_graph(GRAPH, split_of(z), "orig").senders,
    "attacker_split": lambda z: splits.attacker_split(KEY, z[:, 0] > 0),
    "MLPAttack": lambda z: attacks.MLPAttack(hidden=2, epochs=1)(
        KEY, z, LABELS, np.arange(NODES), MEMBERS
    ),
    "RMIA": lambda z: attacks.RMIA()(z, LABELS, SHADOWS),
    "auc": lambda z: metrics.auc(z[:, 0], MEMBERS),
    "advantage": lambda z: metrics.advantage(z[:, 0], MEMBERS),
    "tpr_at_fpr": lambda z: metrics.tpr_at_fpr(z[:, 0], MEMBERS, 0.2),
}
ROWS = np.random.default_rng(1).normal(size=(2, NODES, 3)).astype("f4")


def sharded(function):
    """Traced under `shard_map`, in which no run may read another device's."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), ("runs",))
    each = jax.P("runs")
    traced = jax.jit(jax.shard_map(jax.vmap(function), mesh=mesh, in_specs=each, out_specs=each))
    traced = traced.trace(ROWS)
    assert not re.search(r"psum|all_reduce|all_gather", str(traced.jaxpr))
    return traced


@pytest.mark.parametrize("name", PURE)
def test_a_run_under_vmap_and_shard_map_is_what_it_is_alone(name):
    together = sharded(PURE[name]).lower().compile()(ROWS)
    alone = jax.jit(PURE[name])(ROWS[1])
    assert_trees_close(jax.tree.map(lambda leaf: leaf[1], together), alone, 1e-4)
    assert any((leaf[0] != leaf[1]).any() for leaf in jax.tree.leaves(together))


@pytest.mark.parametrize("name", SMOOTH)
def test_a_gradient_is_the_slope(name):
    def total(step):
        return jnp.sin(SMOOTH[name](ROWS[0] + step * ROWS[1])).sum()

    with_slope = jax.jit(jax.value_and_grad(total))
    (below, _), (_, slope), (above, _) = np.array([with_slope(s) for s in (-1e-3, 0.0, 1e-3)])
    assert slope and slope == pytest.approx((above - below) / 2e-3, rel=0.05, abs=0.01)


# Of each family the two that differ most, and each defence that changes a training.
@pytest.mark.parametrize(
    "name",
    [
        "gat",
        "gap_edp",
        "gap_ndp",
        "sage_ndp",
        "progap_edp",
        "votes_edp",
        "votes_ndp",
        "drop_edges",
        "distillation",
        "projection",
        "noisy_training",
    ],
)
def test_no_method_mixes_the_runs_of_several_devices(name):
    method = build_method(name if name in METHODS else "gcn", 3, {"hidden": 2, "hops": 1})
    method = method if name in METHODS else defend(method, DEFENCES[name])
    budget = Budget(8, 1e-3, accountant="rdp")
    with jgnnmi.use_kernels("auto"):
        run, query, _ = prepare_training(method, DEMO, MEMBERS, ~MEMBERS, budget=budget, seed=0)

        def logits(rows):
            labels = jnp.where(run.train.labels < 0, -1, jnp.append(labels_of(rows), 0))
            fitted = method.fit(run._replace(train=run.train._replace(labels=labels)))
            return method.predict(fitted.weights, query, fitted.cache)

        assert sharded(logits).out_info.shape == (2, NODES + 1, 3)


ON_FOUR_DEVICES = """
import json, runpy, sys
import jax, numpy as np
import flax.linen as nn
from jgnnmi.nn import GAT, GCN, to_jraph
from jgnnmi.privacy import PoissonSgd
from jgnnmi.training import PrivateRun, Run

example = runpy.run_path(sys.argv[1])
demo, keys = example["demo"], jax.random.split(jax.random.key(0), 4)
fast = to_jraph(demo, "csr")
steps = PoissonSgd(count=3, population=600, batch_size=8, clip_norm=1.0)

def biases(key):
    runs = Run(GCN(3, hidden=2), epochs=3), Run(GAT(3, hidden=2, heads=2), epochs=3)
    found = [run(key, fast, demo.labels).params["params"]["layer_1"]["bias"] for run in runs]
    private = PrivateRun(nn.Dense(3))(key, key, demo.features.toarray(), demo.labels, steps)
    return [*found, private["params"]["bias"]]

mesh, each = jax.sharding.Mesh(np.array(jax.devices()), ("runs",)), jax.P("runs")
sharded = jax.shard_map(jax.vmap(biases), mesh=mesh, in_specs=each, out_specs=each)
found = jax.jit(sharded)(keys), jax.jit(jax.vmap(biases))(keys)
specs = each, each, jax.P(), jax.P()
study = jax.shard_map(example["trials"], mesh=mesh, in_specs=specs, out_specs=each)
found += (jax.jit(study)(*example["arguments"]),)
print(json.dumps(jax.tree.map(lambda leaf: np.asarray(leaf).tolist(), found)))
"""


def test_the_study_as_one_program_agrees_with_study_and_with_itself_on_four_devices(optimised):
    path = ROOT / "examples" / "study_as_one_program.py"
    command, four = [sys.executable, "-c", ON_FOUR_DEVICES, path], {"JAX_NUM_CPU_DEVICES": "4"}
    with subprocess.Popen(command, env=os.environ | four, stdout=subprocess.PIPE) as child:
        spec = importlib.util.spec_from_file_location("example", path)
        spec.loader.exec_module(example := importlib.util.module_from_spec(spec))
        found = jax.jit(example.trials)(*example.arguments)
        settings = {"hidden": 16, "epochs": 50, "attack_epochs": 30, "degree_control": False}
        config = jgnnmi.StudyConfig(attacks="mlp", splits=example.SPLITS, **settings)
        cells = jgnnmi.study(example.demo, config).summary
        with_mesh, without, on_four = json.loads(child.communicate()[0])

    np.testing.assert_allclose(with_mesh, without, atol=1e-5)
    assert all(len({tuple(bias) for bias in of_model}) == 4 for of_model in with_mesh)
    for figure in example.FIGURES:
        np.testing.assert_allclose(on_four[figure], found[figure], atol=0.02)
        by_split = np.reshape(np.array(found[figure]), (example.SPLITS, example.SEEDS, -1)).mean(
            axis=1
        )
        margin = scipy.stats.t.ppf(0.975, len(by_split) - 1) * scipy.stats.sem(by_split)
        assert (by_split.mean(axis=0) + margin > cells[f"{figure}_low"]).all()
        assert (by_split.mean(axis=0) - margin < cells[f"{figure}_high"]).all()
