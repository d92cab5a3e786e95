import jax
import jraph
import numpy as np
import pytest
from helpers import aucs, first_finding

import jgnnmi
from jgnnmi.methods.graph_classifiers import _batches
from jgnnmi.nn import GraphClassifier
from jgnnmi.tasks import GraphClassification


def chains(sizes, seed=0):
    """A graph's class is whether most of its nodes are of the first two kinds, with some noise."""
    rng, owners = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    kinds, starts = rng.integers(4, size=len(owners)), np.flatnonzero(np.diff(owners) == 0)
    labels = np.bincount(owners, 1.5 - kinds, len(sizes)) + rng.normal(size=len(sizes)) * 2 > 0
    edges = np.c_[starts, starts + 1]
    return jgnnmi.GraphSet.of(
        features=np.eye(4)[kinds], edges=edges, graph_of_node=owners, labels=labels
    )


@pytest.fixture(scope="module")
def molecules():
    """With an empty graph, one of a single node, and one far larger than the rest."""
    return chains([0, 1, 400, *np.random.default_rng(0).integers(4, 12, 197)])


def alone(graphs, index):
    first = graphs.sizes[:index].sum()
    nodes = slice(first, first + graphs.sizes[index])
    receivers, senders = graphs.union.adjacency[nodes, nodes].nonzero()
    counts = np.array([[graphs.sizes[index]], [len(senders)]])
    return jraph.GraphsTuple(graphs.union.features[nodes], None, receivers, senders, None, *counts)


@pytest.mark.parametrize("kernels", ["off", "auto"])
@pytest.mark.parametrize("convolution", ["gin", "sage", "gat"])
def test_a_batch_is_jraphs_own_and_gives_the_same_gradient(molecules, kernels, convolution):
    packed, picked = GraphClassification(molecules).inputs, np.array([7, 0, 1, 5])
    plain = jraph.batch_np([alone(molecules, index) for index in picked])
    model = GraphClassifier(2, convolution, 4, 2, heads=2)
    weights = model.init(jax.random.key(0), plain)

    def slopes(model, graphs):
        def total(params):
            logits, _ = model.apply(weights | {"params": params}, graphs(), True, mutable=True)
            return (logits[:4] ** 2).sum()

        return jax.tree.leaves(jax.jit(jax.grad(total))(weights["params"]))

    with jgnnmi.use_kernels(kernels):
        batch = packed.batch(picked, (40, 70))
        assert batch.nodes.shape == (40, 4) and batch.n_node.sum() == 40
        assert batch.senders[: len(plain.senders)].tolist() == plain.senders.tolist()
        ours = slopes(model.clone(padded=True), lambda: packed.batch(picked, (40, 70)))
    for own, wanted in zip(ours, slopes(model, lambda: plain), strict=True):
        assert np.array(own) == pytest.approx(np.array(wanted), abs=1e-4)


def test_every_member_is_trained_on_and_no_batch_overflows(molecules):
    packed, members = GraphClassification(molecules).inputs, np.arange(100)
    room = packed.room_for(16)
    batches = np.asarray(_batches(jax.random.key(0), packed, members, 16, room, 10))
    assert (packed.counts[:, batches].sum(axis=2).max(axis=1) < room).all()
    times = np.bincount(batches.ravel())[:200]
    assert times[:100].min() >= 8 and times.max() <= 10 and not times[100:].any()


def test_a_study_reports_in_its_own_words(molecules, tmp_path, undrawn):
    config = jgnnmi.StudyConfig(models="gin", splits=2, shadows=4, batch_size=25, max_auc=0.5)
    results = jgnnmi.study(molecules, config, out=tmp_path)
    assert list(aucs(results).keys()) == ["mlp", "leave_one_out", "learned", "size"]
    assert aucs(results)["learned"] > 0.55 and results.summary["train_acc"].min() > 0.85
    assert not results.passed and "graph" in first_finding(tmp_path)[1]
    risk = results.tables["risk"]
    assert risk["size"].tolist() == molecules.sizes[risk["graph"]].tolist()


def test_the_order_of_the_nodes_does_not_matter(molecules):
    owners, union = np.repeat(np.arange(200), molecules.sizes), molecules.union
    order = np.argsort(-owners, kind="stable")
    parts = {"features": union.features[order], "edges": np.argsort(order)[union.edges]}
    again = jgnnmi.GraphSet.of(**parts, graph_of_node=owners[order], labels=molecules.labels)
    assert (again.union.edges == union.edges).all() and (
        again.union.features == union.features
    ).all()


def test_graphs_that_differ_in_shape_alone_differ_in_their_patterns():
    path, star, reversed_path = (
        [[0, 1], [1, 2], [2, 3]],
        [[4, 5], [4, 6], [4, 7]],
        [[11, 9], [9, 10], [10, 8]],
    )
    parts = {"edges": path + star + reversed_path, "graph_of_node": np.arange(12) // 4}
    rows = jgnnmi.GraphSet.of(
        features=np.ones((12, 1)), **parts, labels=[0, 1, 0]
    ).features.toarray()
    assert (rows[0] == rows[2]).all() and (rows[0] != rows[1]).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: jgnnmi.study(g, jgnnmi.StudyConfig(task="link_prediction")), "but for graph_cl"),
        (lambda g: jgnnmi.study(g, jgnnmi.StudyConfig(models="mlp_dp")), "is for node class"),
        (lambda g: jgnnmi.study(g, jgnnmi.StudyConfig(defences="noisy_training")), "for node cl"),
        (
            lambda g: jgnnmi.study(g.union, jgnnmi.StudyConfig(task="graph_classification")),
            "for node_",
        ),
        (lambda g: jgnnmi.train(g), "but for graph_classification"),
        (lambda g: jgnnmi.infer_links(g), "but for graph_classification"),
        (
            lambda g: jgnnmi.GraphSet.of(
                features=np.eye(2), edges=[[0, 1]], graph_of_node=[0, 1], labels=[0, 1]
            ),
            "of two graphs",
        ),
    ],
)
def test_what_does_not_fit_is_refused(molecules, call, message):
    with pytest.raises(jgnnmi.InputError, match=message):
        call(molecules)
