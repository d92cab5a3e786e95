import dataclasses
import html
import pickle
import re
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import scipy.sparse
from matplotlib.text import Text

import jgnnmi
from jgnnmi.engine.configs import METHOD_SETTINGS
from jgnnmi.methods import Fitted, Method
from jgnnmi.methods.registry import METHODS, with_settings
from jgnnmi.privacy import NoisySum
from jgnnmi.report.verdict import membership_in_short
from jgnnmi.tasks import NodeClassification

SMALL = ["--demo_nodes=200", "--demo_classes=3", "--demo_features=60"]  # the fixture `small`
MEMBERS = np.arange(200) % 2 == 0
ONE_VIEW = {"samplers": "random", "edge_access": "all_edges"}
STORED = Path(__file__).parent / "stored"
LIGHT_GAP = {"encoder": "off", "hops": 1, "hidden": 4, "epochs": 3}  # compiles in half the time


@dataclasses.dataclass(frozen=True, kw_only=True)
class NoisyCentroids(Method):
    """An edge-private method in closed form, which compiles ten times sooner than GAP."""

    hops: int = 1

    def guarantee(self, budget, sizes):
        return budget.spend(budget.edge_unit, sizes, sums=NoisySum(count=self.hops))

    def fit(self, run):
        rows = self.rows(run)
        return Fitted(
            {"means": rows.T @ jax.nn.one_hot(run.train.labels, self.classes)}, cache=rows
        )

    def predict(self, weights, query, cache=None):
        return (self.rows(query) if cache is None else cache) @ weights["means"]

    def rows(self, inputs):
        return inputs.mechanisms["sums"](inputs.secret_key, inputs.graph.nodes, inputs.graph).sum(0)


NODE_METHODS = [name for name, each in METHODS.items() if each.needs_task is NodeClassification]


def build_method(name, classes, settings):
    return with_settings(METHODS[name], settings, classes)


def assert_trees_close(actual, expected, tolerance=1e-5):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=False)


def random_params(model, graph):
    """Weights of the model's shapes with no zero bias, which would hide where a bias is added."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(model.init, jax.random.key(0), graph)
    return jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)


def heeded(models, **settings):
    """Without the methods' settings that none of these models has, which would be refused."""
    methods = (METHODS.resolve(each).instance for each in METHODS.parse("models", models))
    theirs = {name for method in methods for name in method.settings()}
    return {k: v for k, v in settings.items() if k in theirs or k not in METHOD_SETTINGS}


def quick_study(graph, out=None, given=None, **settings):
    quick = {"hidden": 8, "epochs": 30, "attack_epochs": 5, "splits": 2, "attack_splits": 2}
    quick |= {"attacks": "mlp", "degree_control": False, "report": False}
    quick = heeded(settings.get("models", "gcn"), **quick)
    return jgnnmi.study(graph, jgnnmi.StudyConfig(**quick | settings), splits=given, out=out)


def default_audit(graph, model, members=..., **settings):
    """An audit with the default attacks. By default the members are every other node."""
    names = ["train", "call", "validation", "label_sets", "shadow_logits", "shadow_members"]
    names += ["executor", "out"]
    inputs = {name: settings.pop(name) for name in names if name in settings}
    members = np.arange(graph.num_nodes) % 2 == 0 if members is ... else members
    config = jgnnmi.AuditConfig(**{"report": False, "attack_epochs": 5} | settings)
    return jgnnmi.audit(graph, members, model, config, **inputs)


def quick_audit(graph, model, members=..., **settings):
    """An audit with the attack `loss` alone, unless the settings ask for more."""
    quick = {"attacks": "loss", "degree_control": False, "retrainings": 0, "attack_splits": 1}
    return default_audit(graph, model, members, **quick | settings)


def ridge(features, edges, labels):
    """A training function in closed form. It reads no edge, and overfits."""
    rows, wanted = features[labels >= 0], np.eye(3)[labels[labels >= 0]]
    weights = np.linalg.solve(rows.T @ rows + 0.1 * np.eye(rows.shape[1]), rows.T @ wanted)
    return lambda features, edges: 5 * features @ weights


def mild_ridge(features, edges, labels):
    """As `ridge`, but it overfits less."""
    rows = features[labels >= 0]
    gram = rows.T @ rows + np.eye(rows.shape[1])
    weights = np.linalg.solve(gram, rows.T @ np.eye(3)[labels[labels >= 0]])
    return lambda features, edges: 4 * features @ weights


def audit_of_training(graph, attacks, train=mild_ridge, **settings):
    """Trains on a random half of the nodes, and audits that model with shadows from `train`."""
    members = np.random.default_rng(0).permutation(graph.num_nodes) < graph.num_nodes // 2
    model = train(dense(graph.features), None, np.where(members, graph.labels, -1))
    usual = {"setting": "transductive", "attack_splits": 1, "degree_control": False}
    config = jgnnmi.AuditConfig(attacks=attacks, **usual | {"retrainings": 0} | settings)
    return jgnnmi.audit(graph, members, model, config, train=train)


def aucs(results):
    return results.summary.set_index("attack")["auc"]


def leaking(graph, boost, seed=0):
    """Accurate logits, in which each node's true class is higher by its `boost`."""
    noise = np.random.default_rng(seed).normal(size=(graph.num_nodes, 3))
    return np.eye(3)[graph.labels] * (2 + np.reshape(boost, (-1, 1))) + noise


def noise_graph(sizes, seed=0):
    """Classes of these sizes, of which the features and edges tell nothing."""
    rng, labels = np.random.default_rng(seed), np.repeat(range(len(sizes)), sizes)
    edges = rng.integers(len(labels), size=(2 * len(labels), 2))
    return jgnnmi.Graph(features=rng.normal(size=(len(labels), 8)), labels=labels, edges=edges)


def verdict(results):
    return dict(membership_in_short(results))["The verdict"]


def with_figures(results, attack, **figures):
    """The same results, with other figures for one attack."""
    summary = results.summary.copy()
    for name, value in figures.items():
        summary.loc[summary["attack"] == attack, name] = value
    return jgnnmi.Results({**results.tables, "summary": summary})


def private_file(model):
    return model.with_name(f"{model.name}.PRIVATE.safetensors")


def ring(graph):
    """The same nodes, each with two neighbours."""
    nodes = np.arange(graph.num_nodes)
    return dataclasses.replace(graph, edges=np.c_[nodes, np.roll(nodes, 1)])


def dense(features):
    return features if isinstance(features, np.ndarray) else features.toarray()


def write_planetoid(folder, name="tiny"):
    """Six nodes. Node i has the features (i, 1); node 4 has no row; the index is not sorted."""
    folder.mkdir(parents=True, exist_ok=True)
    parts = {
        "allx": scipy.sparse.csr_matrix([[0.0, 1], [1, 1], [2, 1]]),
        "tx": scipy.sparse.csr_matrix([[5.0, 1], [3, 1]]),
        "ally": np.array([[1, 0], [0, 1], [1, 0]]),
        "ty": np.asfortranarray([[0, 1], [1, 0]]),
        "graph": {0: [1, 1, 0], 1: [0], 2: [4], 3: [], 4: [2, 5], 5: [4]},
    }
    for part, content in parts.items():
        (folder / f"ind.{name}.{part}").write_bytes(pickle.dumps(content, protocol=4))
    (folder / f"ind.{name}.test.index").write_text("5\n3\n")
    return folder


def assert_legible(figure):
    """Every panel has a title and a label, and no text leaves its tile or lies on another."""
    figure.draw_without_rendering()
    for axes in figure.axes:
        assert axes.get_title("left")
        assert axes.get_xlabel()
    hidden = {
        tick.label1
        for axes in figure.axes
        for axis in (axes.xaxis, axes.yaxis)
        for tick in set(axis.majorTicks + axis.minorTicks) - set(axis._update_ticks())
    }
    texts = [
        t for t in figure.findobj(Text) if t.get_visible() and t.get_text() and t not in hidden
    ]
    boxes = [text.get_window_extent().padded(-1) for text in texts]
    width, top = (
        figure.bbox.width / figure.dpi / len({x for _, x, *_ in figure.tiles}),
        figure.bbox.y1,
    )
    for text, box in zip(texts, boxes, strict=True):
        left, right, high, low = (
            value / figure.dpi for value in (box.x0, box.x1, top - box.y1, top - box.y0)
        )
        assert any(
            x <= left and right <= x + width and y <= high and low <= y + height
            for _, x, y, height in figure.tiles
        ), text
        assert box.count_overlaps(boxes) == 1, text


def first_finding(folder):
    """The heading and the text that the page's findings begin with."""
    page = html.unescape((folder / "report.html").read_text())
    return re.search(r"<dt>(.*?)</dt>(.*?)(?=<dt>|</dl>)", page, re.S).groups()


def printed(capsys):
    """What the terminal got, whatever its width."""
    return " ".join(capsys.readouterr().out.split())


def write_tables(folder, graph, nodes=None):
    """The flags that load it. `nodes` are further columns, or replace some."""
    table = pd.DataFrame(dense(graph.features)).add_prefix("f")
    table = table.assign(**{"id": range(len(table)), "label": graph.labels} | (nodes or {}))
    folder.mkdir(exist_ok=True)
    table.to_csv(folder / "nodes.csv", index=False)
    ends = pd.DataFrame(table["id"].to_numpy()[graph.edges], columns=["source", "target"])
    ends.to_csv(folder / "edges.csv", index=False)
    return [f"--nodes={folder / 'nodes.csv'}", f"--edges={folder / 'edges.csv'}"]
