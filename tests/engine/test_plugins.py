"""A user's own models, samplers and attacks, as functions and as instances."""

import numpy as np
import pandas as pd
import pytest
from helpers import (
    ONE_VIEW,
    quick_study,
)

import jgnnmi
from jgnnmi import InputError, StudyConfig
from jgnnmi.attacks import (
    Attack,
    LiRA,
    MLPAttack,
)
from jgnnmi.cli.main import main
from jgnnmi.metrics.posteriors import log_confidence
from jgnnmi.splits import (
    RandomNodes,
    Sampler,
    Snowball,
    Split,
)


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
def test_a_misfit_is_named(small, settings, message):
    with pytest.raises(InputError, match=message):
        quick_study(small, **settings)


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
        ({"attacks": Short()}, "Short must return a number for each example"),
        ({"attacks": LiRA}, "built-in attack"),
        ({"attacks": Short}, "an instance of Attack"),
        ({"attacks": [MLPAttack(hidden=2), MLPAttack(hidden=3)]}, "one name"),
        ({"samplers": Rows()}, "Boolean mask"),
    ],
)
def test_an_instance_that_breaks_its_protocol_is_named(small, settings, message):
    with pytest.raises(ValueError, match=message):
        quick_study(small, **ONE_VIEW | settings)
