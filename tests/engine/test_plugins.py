"""A user's own models, samplers, attacks and splits. docs/extending.md has further examples."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick_study

import jgnnmi
from jgnnmi import InputError
from jgnnmi.cli.main import main
from jgnnmi.engine.draws import draw_cell
from jgnnmi.metrics.posteriors import log_confidence

ONE_VIEW = {"samplers": "random", "edge_access": "all_edges"}


def my_base(logits, labels, adjacency, shadows):
    usual = np.mean([np.exp(log_confidence(z, labels)) for z, _ in shadows], axis=0)
    scores = log_confidence(logits, labels) - np.log(usual)
    logits[:] = 0  # must not reach the attacks that follow
    return scores


def test_an_own_attack_with_shadows_equals_the_built_in_one(small):
    summary = quick_study(small, **ONE_VIEW, attacks=(my_base, "base"), shadows=2).summary
    assert summary["attack"].tolist() == ["my_base", "base"]
    assert summary["auc"][0] == pytest.approx(summary["auc"][1], abs=1e-3)


def test_an_own_model_is_trained_and_its_shadows_are_not_kept(small, tmp_path, capsys):
    models = {"mine": jgnnmi.nn.GCN(3, hidden=8)}
    settings = ONE_VIEW | {"models": models, "hidden": None, "attacks": "lira", "shadows": 2}
    (row,) = quick_study(small, tmp_path, **settings).summary.itertuples()
    assert row.model == "mine"
    assert row.train_acc > row.test_acc > 0.5
    assert not (tmp_path / "shadows").exists()
    with pytest.raises(InputError, match="never overwritten"):  # its code may have changed
        quick_study(small, tmp_path, **settings)
    assert main(["study", f"--flagfile={tmp_path / 'run.flags'}"]) == 2
    assert "unknown model 'mine'" in capsys.readouterr().err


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


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": jgnnmi.nn.GCN(3)}, "GCN is a built-in model; name yours"),
        ({"models": {"wide": jgnnmi.nn.MLP(4)}}, r"logits of shape \(nodes, 3\)"),
        ({"models": {"f": lambda rngs: None}}, "a function of features, edges and labels"),
        ({"models": lambda *_: None}, "train must return a function"),
        ({"samplers": [lambda *_: [1], lambda *_: [2]]}, "have one name"),
        ({"samplers": lambda *_: [0, 0, 1]}, "distinct rows"),
        ({"samplers": lambda *_: range(150)}, "at most 100"),
        ({"samplers": lambda *_: (np.arange(50), [(0, 199)])}, "an edge that no two members have"),
        ({"attacks": lambda logits, *_: logits}, "a number for each node"),
        ({"attacks": lambda logits, *_: logits[:, 0] * np.nan}, "not finite"),
    ],
)
@pytest.mark.filterwarnings("ignore:hidden changes nothing")
def test_a_misfit_is_named(small, settings, message):
    with pytest.raises(InputError, match=message):
        quick_study(small, **settings)
