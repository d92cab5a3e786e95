"""The unusual nodes that `harden` plants."""

import numpy as np
import pytest
from helpers import (
    ONE_VIEW,
    dense,
)

import jgnnmi
from jgnnmi.commands.study import plan_study
from jgnnmi.hardening.canary_nodes import plant

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


@pytest.fixture(scope="module")
def graph():
    """Features that tell the class of most nodes, and a last one that names each node."""
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    features = np.c_[np.eye(3)[labels] + rng.normal(0, 0.4, (600, 3)), np.arange(600)]
    return jgnnmi.Graph(features=features, labels=labels, edges=rng.integers(600, size=(900, 2)))


@pytest.mark.parametrize("sparse", [True, False])
def test_canaries_are_what_they_are_called_and_count_in_no_other_figure(small, graph, sparse):
    real = small if sparse else graph
    planted = plant(np.random.default_rng(0), real)
    old, new, nodes = dense(real.features), dense(planted.graph.features), planted.nodes
    assert (planted.graph.labels != real.labels)[nodes["relabelled"]].all()
    for twin in nodes["twin"]:
        (original,) = planted.graph.adjacency[[twin]].indices
        assert (new[twin] == old[original]).all()
        assert planted.graph.labels[twin] != real.labels[original]
    uses, rare = (old != 0).mean(axis=0), new[nodes["rare_features"]]
    assert (rare != 0).any(axis=1).all() and (rare <= old.max(axis=0)).all()
    assert not sparse or (rare @ uses).sum() / rare.sum() < (old @ uses).sum() / old.sum()
    others = ~np.isin(np.arange(real.num_nodes), list(nodes.values()))
    plan = plan_study(planted.graph, jgnnmi.StudyConfig(**ONE_VIEW), canaries=nodes)
    assert ((plan.measurement.scored.examples.labels >= 0) == others).all()
    assert (new == old)[others].all() and (planted.graph.labels == real.labels)[others].all()
