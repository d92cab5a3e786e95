"""The pure samplers and graphs, against those that the commands make on the host."""

import collections

import jax
import numpy as np
import pytest
import scipy.stats
from helpers import assert_trees_close, random_params

import jgnnmi
from jgnnmi import InputError, splits
from jgnnmi.nn import GAT, GCN, GraphSAGE, to_jraph
from jgnnmi.splits import Snowball, Split
from jgnnmi.splits.split import EDGE_ACCESS, orig_edges

KEYS = jax.random.split(jax.random.key(0), 3000)
EDGES = [(0, 1), (0, 2), (0, 3), (1, 2), (2, 4), (3, 4), (4, 5), (6, 7)]
TINY = jgnnmi.Graph(features=np.ones((9, 1)), labels=[0, 1, 0, -1, 1, 0, 1, -1, -1], edges=EDGES)


def on_host(graph, masks):
    pairs = np.c_[graph.senders, graph.receivers][masks.edges]
    assert sorted(map(tuple, pairs)) == sorted(map(tuple, pairs[:, ::-1]))  # both directions
    return Split(np.asarray(masks.members), pairs[pairs[:, 0] < pairs[:, 1]])


@pytest.mark.parametrize(
    ("count", "settings"),
    [(4, {"neighbours": 2}), (8, {"neighbours": 1}), (8, {"neighbours": 1, "restart": True})],
)
def test_snowball_gives_each_graph_as_often_as_on_the_host(count, settings):
    def name(split):
        return split.members.tobytes(), frozenset(map(tuple, split.edges.tolist()))

    graph, rng = jax.device_get(to_jraph(TINY)), np.random.default_rng(0)
    draw = jax.vmap(
        lambda k: splits.snowball_split(k, graph, TINY.labels, count, seeds=1, **settings)
    )
    drawn = zip(*jax.device_get(jax.jit(draw)(KEYS)), strict=True)
    ours = collections.Counter(name(on_host(graph, splits.SplitMasks(*each))) for each in drawn)
    theirs = collections.Counter(name(Snowball(1, **settings)(rng, TINY, count)) for _ in KEYS)
    table = np.array([[ours[each], theirs[each]] for each in ours | theirs])
    usual = table.sum(axis=1) >= 10
    assert usual.sum() > 10
    pooled = np.vstack([table[usual], table[~usual].sum(axis=0) + 1])
    assert scipy.stats.chi2_contingency(pooled).pvalue > 0.001


def test_snowball_with_too_many_seeds_favours_no_class():
    graph = to_jraph(TINY)
    members = jax.jit(jax.vmap(lambda k: splits.snowball_split(k, graph, TINY.labels, 2).members))
    assert members(KEYS).mean(axis=0) == pytest.approx((TINY.labels >= 0) / 3, abs=0.03)


@pytest.mark.parametrize("model", [GCN(3, 4), GraphSAGE(3, 4), GAT(3, 2, heads=2)], ids=type)
def test_the_masked_graphs_are_the_graphs_with_those_edges_alone(awkward, model):
    graph = to_jraph(awkward)
    masks = jax.jit(lambda: splits.snowball_split(KEYS[0], graph, awkward.labels, 15, seeds=2))()
    split, params = on_host(graph, masks), random_params(model, graph)
    assert len(split.edges) < len(Split.induced(awkward, split.members).edges)

    def with_edges(edges):
        return to_jraph(jgnnmi.Graph(features=awkward.features, labels=awkward.labels, edges=edges))

    @jax.jit
    def logits(graphs):
        return [model.apply(params, each) for each in graphs]

    masked = [splits.query_graph(graph, masks, name) for name in EDGE_ACCESS]
    edges = orig_edges(awkward, split), awkward.edges, awkward.edges[:0], split.edges
    *found, trained = logits([*masked, splits.training_graph(graph, masks)])
    *expected, alone = logits(list(map(with_edges, edges)))
    assert_trees_close(found, expected)
    assert_trees_close(trained[split.members], alone[split.members])


@pytest.mark.parametrize("count", [5, 27, 93])
def test_the_attackers_split_is_stratified_and_uniform(count):
    members = np.arange(101) < count
    known, scored = jax.device_get(jax.vmap(splits.attacker_split, (0, None))(KEYS, members))
    assert scored.shape[1] == 21 and (np.sort(np.c_[known, scored]) == np.arange(101)).all()
    assert set(members[scored].sum(axis=1)) == {round(21 * count / 101)}
    assert np.bincount(scored.ravel()) / len(KEYS) == pytest.approx(np.full(101, 0.21), abs=0.06)


@pytest.mark.parametrize(("count", "message"), [(0.5, "not a fraction"), (10, "from 0 to 9")])
def test_a_count_that_is_none_is_refused(count, message):
    with pytest.raises(InputError, match=message):
        splits.random_split(KEYS[0], to_jraph(TINY), count)
    with pytest.raises(InputError, match=message):
        splits.snowball_split(KEYS[0], to_jraph(TINY), TINY.labels, count)
