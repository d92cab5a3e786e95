"""Samplers and attacks as instances, and the pure forms of the split and the attacker."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import jraph
import numpy as np
import pandas as pd
import pytest
from helpers import dense, quick_study, random_params
from sklearn.metrics import roc_auc_score

import jgnnmi
from jgnnmi import InputError, StudyConfig
from jgnnmi.attacks import (
    ATTACKS,
    Attack,
    Evidence,
    Knowledge,
    LiRA,
    MLPAttack,
    Outputs,
    SupervisedAttack,
)
from jgnnmi.splits import (
    QueryGraph,
    RandomNodes,
    Sampler,
    Snowball,
    Split,
    induced_subgraph,
    random_members,
)
from jgnnmi.training.jobs import Job, stream_groups

ONE_VIEW = {"samplers": "random", "edge_access": "all_edges"}


def test_instances_give_what_their_names_and_flags_do(small):
    named = quick_study(
        small,
        samplers="snowball",
        snowball_seeds=2,
        attacks="mlp,lira",
        shadows=2,
        edge_access="orig",
    )
    own = {"samplers": Snowball(seeds=2), "attacks": [MLPAttack(epochs=5), LiRA()]}
    given = quick_study(small, **own, attack_epochs=None, shadows=2, edge_access="orig")
    pd.testing.assert_frame_equal(given.summary, named.summary)


class Hubs(RandomNodes):
    def __call__(self, rng, graph, budget):
        ranks = np.argsort(np.argsort(-np.diff(graph.adjacency.indptr)))
        return Split.induced(graph, ranks < budget)


class Rows(Sampler):
    def __call__(self, rng, graph, budget):
        return Split(np.arange(budget), graph.edges[:0])


def test_a_subclass_does_not_inherit_the_claim_to_be_exchangeable(small):
    config = StudyConfig(samplers=Hubs(), setting="transductive", edge_access="all_edges")
    verdict = jgnnmi.examine_splits(small, config).tables["exchangeability"].iloc[0]
    assert (verdict["sampler"], verdict["exchangeable"]) == ("Hubs", "no")


class Asking(SupervisedAttack):
    def score(self, evidence):
        graph, halves = evidence.outputs.graph, np.arange(200) < 100
        return sum(evidence.outputs.ask(graph.induced(part) for part in (halves, ~halves))).max(
            axis=1
        )


class Constant(MLPAttack):
    def score(self, evidence):
        return np.zeros(200)


def test_a_supervised_attacks_queries_are_charged_and_an_override_is_heeded(small):
    settings = ONE_VIEW | {"models": "gap_edp", "epochs": 3, "attacks": [Asking(), Constant()]}
    asking, constant = quick_study(small, **settings).summary.itertuples()
    assert (asking.queries, constant.queries, constant.auc) == (3, 1, 0.5)
    assert asking.epsilon_spent > 1.3 * constant.epsilon_spent


class Scribbling(Attack):
    def prepare(self, knowledge):
        return lambda outputs: outputs.logits.fill(0)


class Short(Attack):
    def prepare(self, knowledge):
        return lambda outputs: outputs.logits[1:, 0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"attacks": Scribbling()}, "read-only"),
        ({"attacks": Short()}, "Short must return a number for each node"),
        ({"attacks": LiRA}, "built-in attack"),
        ({"attacks": Short}, "an instance of Attack"),
        ({"attacks": {"mine": ATTACKS["degree"]}}, "keeps its name"),
        ({"attacks": [MLPAttack(hidden=2), MLPAttack(hidden=3)]}, "one name"),
        ({"samplers": Rows()}, "Boolean mask"),
    ],
)
def test_a_misfit_is_named(small, settings, message):
    with pytest.raises(ValueError, match=message):
        quick_study(small, **ONE_VIEW | settings)


def test_a_link_attack_of_ones_own_is_charged_for_probing(small):
    def moved(evidence):
        plain, flipped = evidence.probe()
        moves = np.linalg.norm(flipped - plain, axis=-1)
        return moves + moves.T

    config = jgnnmi.LinkConfig(attacks=moved, layers=1, epochs=5, repeats=1, probed_edges=8)
    own, control = jgnnmi.infer_links(small, config).runs.itertuples()
    assert (own.attack, own.auc, own.queries, control.queries) == ("moved", 1, 1 + own.nodes, 0)


def test_the_pure_attacker_is_as_strong_as_the_commands_and_vmaps(small):
    rng = np.random.default_rng(0)
    members, labels = rng.random(2000) < 0.5, rng.integers(3, size=2000)
    logits = rng.normal(size=(2000, 3)) + 2.0 * members[:, None] * np.eye(3)[labels]
    known, attack = np.arange(1000), MLPAttack(epochs=30)
    outputs = Outputs(QueryGraph(small.adjacency), logits)
    hosts = attack.score(Evidence(outputs, Knowledge(None, labels), known, members[known]))
    pure = jax.jit(jax.vmap(attack, (0, None, None, None, None)))(
        jax.random.split(jax.random.key(0)), logits, labels, known, members[known]
    )
    usual, *found = (roc_auc_score(members[1000:], s[1000:]) for s in (hosts, *pure))
    assert usual > 0.85 and found == pytest.approx([usual] * 2, abs=0.01)
    with pytest.raises(InputError, match="row numbers"):
        attack(jax.random.key(0), logits, labels, members, members)
    with pytest.raises(InputError, match="needs shadows"):
        LiRA().prepare(Knowledge(None, labels))


def test_random_members_are_exact_in_number_and_uniform():
    keys = jax.random.split(jax.random.key(0), 2000)
    masks = jax.jit(jax.vmap(lambda key, count: random_members(key, 10, count), (0, None)))(keys, 3)
    assert (masks.sum(axis=1) == 3).all()
    np.testing.assert_allclose(masks.mean(axis=0), 0.3, atol=0.04)


@pytest.mark.parametrize("kind", [jgnnmi.nn.GCN, jgnnmi.nn.GraphSAGE, jgnnmi.nn.GAT])
def test_the_induced_subgraph_gives_members_what_the_true_subgraph_does(small, kind):
    members, whole, model = np.arange(200) % 3 > 0, jgnnmi.nn.to_jraph(small, "jraph"), kind(3, 4)
    part = jgnnmi.Graph(
        features=small.features[members],
        labels=small.labels[members],
        edges=small.adjacency[members][:, members],
    )
    params, masked = random_params(model, whole), jax.jit(induced_subgraph)(whole, members)
    expected = model.apply(params, jgnnmi.nn.to_jraph(part, "jraph"))
    np.testing.assert_allclose(model.apply(params, masked)[members], expected, atol=1e-4)
    assert not masked.nodes[~members].any()


def test_the_graph_that_the_docs_build_is_ordinary_jraph(small):
    graph, model = jgnnmi.nn.to_jraph(small, "jraph"), jgnnmi.nn.GCN(3, 4)
    np.testing.assert_array_equal(graph.nodes, dense(small.features))
    assert nn.Dense(2).init_with_output(jax.random.key(0), graph.nodes)[0].shape == (200, 2)
    params = random_params(model, graph)
    logits = model.apply(params, graph)
    np.testing.assert_allclose(
        model.apply(params, jraph.batch([graph] * 2))[200:], logits, atol=1e-5
    )
    padded = jraph.pad_with_graphs(graph, 256, 2 * len(graph.senders))
    np.testing.assert_allclose(model.apply(params, padded)[:200], logits, atol=1e-5)

    def total(scale):
        return model.apply(params, graph._replace(nodes=graph.nodes * scale)).mean()

    assert float(jax.grad(total)(1.0)) == pytest.approx(
        float(total(1.01) - total(0.99)) / 0.02, rel=0.02
    )


def test_groups_of_jobs_come_back_by_their_tags_with_empty_and_host_ones():
    def jobs(count):
        return [
            Job(at, jnp.negative, np.float32(at), (), 2, traced=count != 2) for at in range(count)
        ]

    found = list(stream_groups((f"group {count}", jobs(count)) for count in (0, 3, 0, 2, 1, 0)))
    assert found == [(f"group {n}", {at: -at for at in range(n)}) for n in (0, 3, 0, 2, 1, 0)]
