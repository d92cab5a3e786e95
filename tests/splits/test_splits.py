import importlib.resources

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jgnnmi
from jgnnmi import Graph, InputError, StudyConfig
from jgnnmi.engine.draws import draw_cell
from jgnnmi.splits.samplers import RandomNodes, Snowball, member_budget
from jgnnmi.splits.split import query_graph, training_view

rngs = st.integers(0, 1000).map(np.random.default_rng)


def pairs(edges):
    return set(map(tuple, np.asarray(edges).tolist()))


def bare(labels, edges):
    return Graph(features=np.ones((len(labels), 1)), labels=labels, edges=edges)


def test_the_budget_is_the_floor_of_the_fraction_as_typed():
    assert [member_budget(f, 100) for f in (0.29, 0.57, 0.299)] == [29, 57, 29]
    assert member_budget(1 / 3, 300) == 100
    with pytest.raises(InputError, match="leaves no members"):
        member_budget(0.001, 100)


@given(rngs, st.integers(1, 199))
def test_a_random_split_is_induced(small, rng, budget):
    split = RandomNodes()(rng, small, budget)
    assert split.members.sum() == budget
    assert pairs(split.edges) == {e for e in pairs(small.edges) if split.members[list(e)].all()}


@given(rngs, st.integers(6, 199), st.booleans())
def test_snowball_keeps_only_drawn_edges_among_members(small, rng, budget, restart):
    split = Snowball(seeds=2, restart=restart)(rng, small, budget)
    assert split.members.sum() == budget if restart else split.members.sum() <= budget
    assert pairs(split.edges) <= pairs(small.edges)
    assert split.members[split.edges].all()
    assert len(split.edges) <= 3 * split.members.sum()
    assert np.bincount(small.labels[split.members]).min() >= 2


def test_snowball_goes_breadth_first_and_stops_at_once():
    path = bare([-1] * 5 + [0] + [-1] * 5, [(n, n + 1) for n in range(10)])
    split = Snowball()(np.random.default_rng(0), path, 5)
    assert np.flatnonzero(split.members).tolist() == [3, 4, 5, 6, 7]


def test_snowball_draws_among_all_neighbours_sampled_ones_included():
    # The centre, reached from leaf 1, draws 3 of its 6 leaves; half the time one is leaf 1.
    star = bare([-1, 0, -1, -1, -1, -1, -1, -1], [(0, leaf) for leaf in range(1, 7)])
    sizes = [Snowball()(np.random.default_rng(s), star, 7).members.sum() for s in range(600)]
    assert set(sizes) == {4, 5}
    assert np.mean(sizes) == pytest.approx(4.5, abs=0.07)


def test_a_restart_can_reach_unlabelled_nodes():
    graph = bare([0, 1, -1, -1, -1, -1], [])
    assert Snowball()(np.random.default_rng(0), graph, 5).members.sum() == 2
    assert Snowball(restart=True)(np.random.default_rng(0), graph, 5).members.sum() == 5


def test_query_graphs_and_training_views(small):
    split = Snowball(seeds=2)(np.random.default_rng(0), small, 80)

    def edges_of(adjacency):
        return pairs(np.argwhere(np.triu(adjacency.toarray())))

    outside = {e for e in pairs(small.edges) if not split.members[list(e)].any()}
    assert edges_of(query_graph(small, split, "orig").adjacency) == pairs(split.edges) | outside
    assert edges_of(query_graph(small, split, "all_edges").adjacency) == pairs(small.edges)
    assert edges_of(query_graph(small, split, "no_graph").adjacency) == set()

    nodes, adjacency = training_view(small, split, "inductive")
    assert pairs(nodes[list(edges_of(adjacency))]) == pairs(split.edges)
    assert edges_of(training_view(small, split, "transductive")[1]) == pairs(small.edges)


def test_attack_splits_are_stratified_and_leave_out_unlabelled_nodes(small):
    labels = np.where(np.arange(200) < 50, -1, small.labels)
    graph = Graph(features=small.features, labels=labels, edges=small.edges)
    for draw in draw_cell(graph, StudyConfig(), 0.3, "random"):
        for known, scored in draw.attack_splits:
            assert sorted([*known, *scored]) == list(range(50, 200))
            assert len(scored) == 30
            assert abs(draw.split.members[scored].sum() - draw.split.members[50:].sum() / 5) < 1


@pytest.mark.parametrize("name", ["cora", "chameleon", "pubmed"])
def test_table_two(data_dir, name):
    graph = jgnnmi.load(name, data_dir)
    table = importlib.resources.files("jgnnmi.commands") / "published" / "degrees.csv"
    for row in pd.read_csv(table, comment="#").query("dataset == @name").itertuples():
        draws = draw_cell(graph, StudyConfig(), row.train_fraction, row.sampler)
        allowed = max(0.05 * row.train_degree, 3 * row.train_degree_std)
        degree = np.mean([draw.split.mean_degree for draw in draws])
        assert degree == pytest.approx(row.train_degree, abs=allowed)
