"""The targets' and shadows' splits, and the nodes whose membership an attacker is told."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    noise_graph,
    quick_study,
)

import jgnnmi
from jgnnmi import InputError, StudyConfig
from jgnnmi.commands.study import plan_study
from jgnnmi.engine.draws import draw_cell, draw_splits
from jgnnmi.engine.notes import Notes
from jgnnmi.splits import Snowball, Split


def test_shadow_splits_are_paired_halves_and_unrelated_to_the_targets(small):
    draws = draw_cell(small, StudyConfig(), 0.5, "random")
    shadows = np.array([draws[0].sampling.draw("shadow", i).members for i in range(8)])
    assert (shadows[::2] ^ shadows[1::2]).all()
    others = [*(draw.split.members for draw in draws), draws[0].sampling.draw("blind", 0).members]
    agreement = (shadows[:, None] == np.array(others)).mean(axis=2)
    assert 0.35 < agreement.min() < agreement.max() < 0.65


def test_per_class_draws_as_many_members_as_non_members_from_each_class(small):
    (draw,) = draw_cell(small, StudyConfig(splits=1, scored_share=0.3), 0.31, "per_class")
    known, scored = draw.attack_splits[0]
    nodes = np.r_[known, scored]
    assert (len(known), len(scored), draw.split.members.sum()) == (84, 36, 60)
    assert (pd.crosstab(small.labels[nodes], draw.split.members[nodes]) == 20).all().all()
    with pytest.raises(InputError, match="per_class takes 40 members"):
        draw_cell(small, StudyConfig(), 0.6, "per_class")


def by_class(rng, graph, budget):
    return np.concatenate(
        [rng.permutation(np.flatnonzero(graph.labels == c))[:33] for c in range(3)]
    )


@pytest.mark.parametrize("way", ["per_class", "own", "given"])
def test_told_and_scored_nodes_are_stratified_as_the_sampler_was(way):
    graph = noise_graph([66, 66, 66])
    given = [by_class(np.random.default_rng(0), graph, 0)] if way == "given" else None
    config = jgnnmi.StudyConfig(samplers=[by_class if way == "own" else "per_class"], splits=4)
    for draw in draw_splits(graph, config, given, Notes())[0]:
        members = draw.split.members
        for told, scored in draw.attack_splits:
            assert sorted([*told, *scored]) == list(range(198))
            assert len(scored) in (38, 40)
            assert np.bincount(graph.labels[scored], 2 * members[scored] - 1).tolist() == [0] * 3


@pytest.mark.filterwarnings("ignore:.*guessing")
def test_an_attack_on_a_drowned_target_is_at_one_half_and_not_below():
    results = quick_study(
        noise_graph([30] * 20),
        **{"models": "mlp_dp", "epsilons": 0.01, "epochs": 1, "accountant": "rdp"},
        **{"samplers": "per_class", "edge_access": "no_graph", "attacks": "gap_mlp"},
        **{"splits": 50, "attack_epochs": 30},
    )
    (cell,) = results.summary.itertuples()
    assert cell.auc_low < 0.5 < cell.auc_high < cell.auc_low + 0.03


def test_given_splits_are_the_members(small, tmp_path):
    splits = [np.arange(200) % 2 == 0, range(100, 200)]
    results = quick_study(small, tmp_path, splits, attacks="loss", edge_access="no_graph")
    assert results.summary[["sampler", "splits"]].to_numpy().tolist() == [["given", 2]]
    times = results.tables["risk"].set_index("node")["times"]
    expected = pd.Series(splits[0] + 1 * (np.arange(200) >= 100))
    assert times.to_dict() == expected[expected > 0].to_dict()
    with pytest.raises(InputError, match="the splits was"):
        quick_study(small, tmp_path, splits[::-1], attacks="loss", edge_access="no_graph")


def test_a_sampler_may_keep_only_some_edges(small):
    def one_edge(rng, graph, count):
        return np.r_[graph.edges[0], 150 : 150 + count - 22 : 2], graph.edges[:1, ::-1]

    config = jgnnmi.StudyConfig(samplers=one_edge, splits=1)
    (draw,) = draw_cell(small, config, 0.25, config.samplers[0])
    assert draw.split.edges.tolist() == small.edges[:1].tolist()


def test_a_samplers_split_is_taken_with_its_own_edges(small):
    split = Snowball()(np.random.default_rng(0), small, 100)
    assert len(split.edges) < len(Split.induced(small, split.members).edges)
    (target,) = plan_study(small, jgnnmi.StudyConfig(), [split]).targets
    assert np.array_equal(target.split.edges, split.edges)
    assert np.array_equal(target.split.members, split.members)
    with pytest.raises(InputError, match="an edge that no two members have"):
        jgnnmi.examine_splits(small, splits=[Split(split.members, small.edges)])
