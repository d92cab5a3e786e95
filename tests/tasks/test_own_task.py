"""A task in one file, whose examples are edges, gets shadow attacks, a gate and a report."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import first_finding
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi.methods import Fitted, Method
from jgnnmi.tasks import Task, TrainingData


class EdgeMembership(Task):
    """A model embeds each node, and should bring the two ends of each edge together."""

    width = 32

    @functools.cached_property
    def examples(self):
        count = len(self.graph.edges)
        return jgnnmi.Graph(features=np.ones((count, 1)), labels=np.zeros(count), edges=[])

    def restrict(self, split, setting, validation=None):
        seen = dataclasses.replace(self.graph, edges=self.graph.edges[split.members])
        everyone = np.ones(seen.num_nodes, bool)
        return TrainingData(self.graph.features, seen.adjacency, seen.labels, everyone)

    def loss(self, outputs):
        first, second = outputs[self.graph.edges.T]
        return np.mean((first - second) ** 2, axis=1)

    def utility(self, outputs, examples):
        return -float(self.loss(outputs)[examples].mean())


@dataclasses.dataclass(frozen=True, kw_only=True)
class Smoothing(Method):
    """A node's embedding is its features, and some of its training neighbours'."""

    share: float = 0.5

    needs_task = EdgeMembership

    def fit(self, run):
        graph = run.graph
        rows = graph.nodes[:, : self.classes]
        sums = jax.ops.segment_sum(rows[graph.senders], graph.receivers, len(rows))
        rows = rows + self.share * sums
        return Fitted({"rows": rows / jnp.linalg.norm(rows + 1e-6, axis=1, keepdims=True)})

    def predict(self, weights, query, cache=None):
        return weights["rows"]


@pytest.fixture(scope="module")
def task(small):
    noise = np.random.default_rng(0).normal(size=(small.num_nodes, 32))
    return EdgeMembership(
        dataclasses.replace(small, features=noise + 0.7 * np.eye(32)[small.labels] * 6)
    )


def studied(task, out=None, **settings):
    usual = {"models": Smoothing(), "samplers": "random", "edge_access": "no_graph", "splits": 3}
    return jgnnmi.study(task, jgnnmi.StudyConfig(**usual | settings), out=out)


def test_it_gets_lira_a_gate_and_a_report(task, tmp_path):
    results = studied(task, tmp_path, max_auc=0.6, save_scores=True, attack_splits=1)
    summary = results.summary.set_index("attack")
    assert list(summary.index) == ["loss", "lira", "learned", "degree"]
    assert summary["auc"]["lira"] > max(0.95, summary["auc"]["loss"])
    assert summary["auc"]["degree"] == 0.5
    assert not summary["target_at_chance"].any() and (summary["utility"] < 0).all()

    scores = results.tables["scores"].query("attack == 'lira'")
    assert scores["node"].nunique() == len(task.graph.edges)
    by_split = [roc_auc_score(own["member"], own["score"]) for _, own in scores.groupby("split")]
    assert summary["auc"]["lira"] == pytest.approx(np.mean(by_split))

    assert not results.passed
    assert set(results.tables["gates"]["reason"]) == {"it is over the limit"}
    assert "gives away much" in first_finding(tmp_path)[1]
    assert (tmp_path / "figures/roc.png").exists()
    assert "nan" not in (tmp_path / "tables/summary.md").read_text()


def test_a_model_that_ignores_its_members_passes_the_gate(task):
    results = studied(task, models=Smoothing(share=0.0), max_auc=0.65)
    assert results.passed
    assert results.summary["auc"].to_numpy() == pytest.approx(0.5, abs=0.07)


def test_a_model_that_learned_nothing_passes_no_gate(task):
    noise = np.random.default_rng(1).normal(size=task.graph.features.shape)
    with pytest.warns(UserWarning, match="no better than guessing"):
        unrelated = EdgeMembership(dataclasses.replace(task.graph, features=noise))
        assert not studied(unrelated, models=Smoothing(share=0.0), max_auc=0.65).passed


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": "gcn"}, "gcn is for node classification with one label a node"),
        ({"defences": "rounding"}, "Rounding is for classification"),
        ({"attacks": "gbase"}, "gbase needs a task on nodes; these inputs allow loss, lira"),
        ({"edge_access": "orig"}, "no query graph orig; give edge_access=all_edges,no_graph"),
    ],
)
def test_what_needs_another_task_is_refused(task, settings, message):
    with pytest.raises(jgnnmi.InputError, match=message):
        studied(task, **settings)
