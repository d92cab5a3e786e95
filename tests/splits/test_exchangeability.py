"""The verdicts against Definition 2's joint distribution, enumerated, and the bounds."""

import collections
import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import scipy.stats
from helpers import build_method

import jgnnmi
from jgnnmi.privacy.advantage import advantage_bounds
from jgnnmi.privacy.budget import Budget, Sizes
from jgnnmi.splits import exchangeability
from jgnnmi.splits.exchangeability import known_verdict, verdict_in
from jgnnmi.splits.samplers import PerClass, RandomNodes, Snowball
from jgnnmi.splits.split import EDGE_ACCESS, SETTINGS, query_graph, training_view

# The smallest graph without a symmetry. A node's features are its own, so its row stands for them.
EDGES = [(0, 1), (1, 2), (2, 3), (3, 4), (1, 5), (2, 5)]
TINY = jgnnmi.Graph(features=np.eye(6), labels=[0, 1, 0, 1, 0, 1], edges=EDGES)


class EveryChoice:
    """Stands in for a generator, and follows a script through its equally likely outcomes."""

    def __init__(self, script):
        self.script, self.options = script, []

    def choice(self, pool, size, replace):
        orders = list(itertools.permutations(pool, size))
        self.options.append(len(orders))
        return np.array(
            orders[(*self.script, *[0] * len(self.options))[len(self.options) - 1]], int
        )

    def permutation(self, pool):
        pool = range(pool) if np.ndim(pool) == 0 else pool
        return self.choice(pool, len(pool), False)


def every_split(sampler, graph, budget):
    scripts = [()]
    while scripts:
        rng = EveryChoice(scripts.pop())
        split = sampler(rng, graph, budget)
        if len(rng.options) > len(rng.script):
            scripts += [(*rng.script, at) for at in range(rng.options[len(rng.script)])]
        else:
            yield split, Fraction(1, math.prod(rng.options))


def joint(splits, graph, setting, access):
    """The chance of each sequence of members and one non-member, each with its neighbourhoods."""
    chances = collections.Counter()
    for split, chance in splits:
        queried = query_graph(graph, split, access).adjacency.tolil().rows
        nodes, adjacency = training_view(graph, split, setting)
        trained = {
            node: tuple(nodes[row]) for node, row in zip(nodes, adjacency.tolil().rows, strict=True)
        }
        samples = [(v, tuple(queried[v]), trained.get(v, ())) for v in range(graph.num_nodes)]
        compared = True if split.compared is None else split.compared
        orders = list(itertools.permutations(np.flatnonzero(split.members)))
        others = np.flatnonzero(~split.members & compared)
        for order, other in itertools.product(orders, others):
            chances[tuple(samples[v] for v in (*order, other))] += (
                chance / len(orders) / len(others)
            )
    return chances


@pytest.mark.parametrize(
    ("sampler", "budget"), [(RandomNodes(), 3), (RandomNodes(), 2), (Snowball(1, 1), 3)]
)
def test_each_verdict_matches_the_enumerated_distribution(sampler, budget):
    splits = collections.Counter()
    kept = {}
    for split, chance in every_split(sampler, TINY, budget):
        key = split.members.tobytes(), split.edges.tobytes()
        kept[key] = split
        splits[key] += chance
    found = {}
    for view in itertools.product(SETTINGS, EDGE_ACCESS):
        chances = joint([(kept[key], chance) for key, chance in splits.items()], TINY, *view)
        assert sum(chances.values()) == 1
        found[view] = all(
            chances[order] == p for z, p in chances.items() for order in itertools.permutations(z)
        )
        assert found[view] == (verdict_in(known_verdict(sampler), *view).exchangeable == "yes")
    whole_graph = {("transductive", "all_edges"), ("transductive", "no_graph")}
    assert {view for view in found if found[view]} == (
        whole_graph if sampler == RandomNodes() else set()
    )


def test_per_class_is_exchangeable_within_a_class():
    splits = list(every_split(PerClass(), TINY, 2))
    for view in itertools.product(SETTINGS, EDGE_ACCESS):
        chances = joint(splits, TINY, *view)
        swaps = [
            chances[(*z[:at], z[-1], *z[at + 1 : -1], z[at])] == p
            for z, p in chances.items()
            for at in range(2)
            if TINY.labels[z[at][0]] == TINY.labels[z[-1][0]]
        ]
        assert all(swaps) == (verdict_in(known_verdict(PerClass()), *view).exchangeable == "yes")


def uniform(rng, graph, count):
    return rng.permutation(graph.num_nodes)[:count]


def toward_hubs(rng, graph, count):
    weights = np.diff(graph.adjacency.indptr) + 1.0
    return rng.choice(graph.num_nodes, count, replace=False, p=weights / weights.sum())


def always_the_same(rng, graph, count):
    return uniform(np.random.default_rng(0), graph, count)


def test_a_users_sampler_can_be_refuted_and_never_proved(small):
    config = jgnnmi.StudyConfig(
        samplers=(uniform, toward_hubs, always_the_same), setting="transductive"
    )
    table = jgnnmi.examine_splits(small, config).tables["exchangeability"]
    verdicts = table.set_index(["sampler", "edge_access"])
    assert table["exchangeable"].tolist() == ["no", "unknown", "unknown"] + ["no"] * 6
    assert "cannot prove" in verdicts["reason"]["uniform", "all_edges"]
    assert verdicts["reason"]["toward_hubs", "all_edges"].endswith("by degree")
    assert verdicts["reason"]["always_the_same", "all_edges"].endswith("how often a node is drawn")


def test_the_permutation_tests_p_values_are_uniform(small, monkeypatch):
    monkeypatch.setattr(exchangeability, "_PERMUTATIONS", 39)
    rng = np.random.default_rng(0)
    draws = ([rng.permutation(200) < 60 for _ in range(2)] for _ in range(120))
    p_values = [exchangeability.tested_verdict(small, masks).p_value for masks in draws]
    assert scipy.stats.kstest(p_values, "uniform").pvalue > 0.01


def guarantee(model, epsilon):
    budget = Budget(epsilon=epsilon, delta=1e-5, edge_unit="undirected_edge", accountant="rdp")
    return build_method(model, 2, {}).guarantee(
        budget, Sizes(nodes=200, train_nodes=100, directed_edges=900)
    )


def test_the_bounds_are_for_a_swap_of_two_nodes():
    private = guarantee("mlp_dp", 0.25)
    yeom, humphries, gaussian = advantage_bounds(private, None)
    odds, delta = math.exp(0.5), (1 + math.exp(0.25)) * 1e-5
    assert yeom.value == pytest.approx(odds - 1, rel=1e-3)
    assert humphries.value == pytest.approx((odds - 1 + 2 * delta) / (odds + 1), rel=1e-3)
    mu = 2 * math.sqrt(10) / private.noise_multiplier  # ten steps
    assert gaussian.value == pytest.approx(2 * scipy.stats.norm.cdf(mu / 2) - 1)
    assert [(b.applies, b.reason) for b in (yeom,)] == [(False, "it needs a delta of 0")]
    assert (humphries.applies, gaussian.applies) == (True, True)
    assert {(b.applies, b.reason) for b in advantage_bounds(private, "hubs")} == {(False, "hubs")}


@pytest.mark.parametrize("model", ["gap_edp", "sage_edp"])
def test_an_edge_level_guarantee_bounds_no_attack_on_nodes(model):
    assert {(b.applies, b.reason) for b in advantage_bounds(guarantee(model, 1), None)} == {
        (False, "an edge-level guarantee bounds no attack on nodes")
    }
