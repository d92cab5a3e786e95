"""Shadow pools, controls and their tables, in a study."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import build_method, quick_study

import jgnnmi
from jgnnmi import InputError, StudyConfig, methods
from jgnnmi.attacks.protocol import JobAsk
from jgnnmi.engine import targets
from jgnnmi.engine.draws import draw_cell
from jgnnmi.methods.trained_model import Querier, TrainedModel
from jgnnmi.nn import GCN, to_jraph
from jgnnmi.results.tables import summarise_added
from jgnnmi.splits.split import QueryGraph

STORED = Path(__file__).parents[1] / "stored" / "pool_format_1"
LIRA = {"samplers": "random", "edge_access": "all_edges", "attacks": "lira", "attack_splits": 1}


@pytest.fixture
def trained(monkeypatch):
    """The shadows that are trained rather than loaded."""
    tags, jobs = [], targets.training_jobs

    def counting(*arguments):
        for job in jobs(*arguments):
            tags.extend([job.tag.identity[-1]] * ("block" in job.tag.names))
            yield job

    monkeypatch.setattr(targets, "training_jobs", counting)
    return tags


def test_a_pool_is_reused_grown_and_never_stale(small, tmp_path, trained):
    def study(graph=small, **settings):
        trained.clear()
        return quick_study(graph, **LIRA | {"shadows": 4, "shadow_dir": tmp_path} | settings)

    first = study()
    assert trained == [0, 1, 2, 3, 0, 1]  # and a blind model for each split
    pd.testing.assert_frame_equal(study().summary, first.summary, check_exact=True)
    assert trained == []
    grown = study(shadows=6, attacks="base")
    assert trained == [4, 5]
    anew = study(shadows=6, attacks="base", shadow_dir=None)
    pd.testing.assert_frame_equal(grown.summary, anew.summary, check_exact=True)
    relabelled = dataclasses.replace(
        small, labels=np.r_[(small.labels[0] + 1) % 3, small.labels[1:]]
    )
    for other in ({"graph": relabelled}, {"seed": 1}, {"weight_decay": 0}):
        study(**other)
        assert len(trained) == 6


def test_a_damaged_or_misplaced_shadow_is_refused(small, tmp_path):
    quick_study(small, **LIRA, shadows=2, shadow_dir=tmp_path)
    file = next(tmp_path.glob("*/00000.safetensors"))
    for content in (file.read_bytes()[:-9], file.with_stem("00001").read_bytes()):
        file.write_bytes(content)
        with pytest.raises(InputError, match=r"00000.*delete it"):
            quick_study(small, **LIRA, shadows=2, shadow_dir=tmp_path)


def test_a_pool_of_format_one_is_still_used(small, tmp_path, trained):
    shutil.copytree(STORED, tmp_path / "pool")
    results = quick_study(small, **LIRA, shadows=2, shadow_dir=tmp_path / "pool")
    assert trained == []
    anew = quick_study(small, **LIRA, shadows=2)
    assert results.summary["auc"].item() == pytest.approx(anew.summary["auc"].item(), abs=0.005)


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


def test_many_queries_at_once_equal_single_ones(small):
    rng, whole = np.random.default_rng(0), QueryGraph(small.adjacency)
    weights = GCN(3).init(np.zeros(2, "u4"), to_jraph(small))
    model = TrainedModel(Querier(small), build_method("gcn", 3, {}), weights, None, ())
    graphs = [whole.induced(rng.random(200) < 0.7) for _ in range(18)]
    ask = JobAsk(model.jobs)
    single = [next(ask([graph])) for graph in graphs]
    np.testing.assert_allclose(list(ask(graphs)), single, atol=1e-5)


@pytest.fixture(scope="module")
def snowball(small):
    attacks = "loss,lira,learned,prior,blind"
    return quick_study(
        small, samplers="snowball", attacks=attacks, shadows=4, splits=3, degree_control=True
    )


def test_the_controls_find_the_sampler_and_the_model_adds_to_it(snowball):
    auc = snowball.summary.set_index(["edge_access", "attack", "blind_of"])["auc"].sort_index()
    assert auc.notna().all()
    assert auc["no_graph", "degree", ""] == 0.5
    assert min(auc["all_edges", "degree", ""], auc["all_edges", "prior", ""]) > 0.6
    assert auc["no_graph", "lira", ""] > auc["no_graph", "blind", "lira"] + 0.1
    assert snowball.tables["added"]["added_auc"].mean() > 0
    assert set(snowball.tables["risk"]["attack"]) == {"loss", "lira", "learned"}


def test_told_attacks_are_scored_on_a_fifth_and_the_others_on_all(snowball):
    scored = snowball.runs.eval("scored_members + scored_non_members")
    assert set(scored[snowball.runs["attack"].isin(["degree", "prior"])]) == {40}
    assert set(scored[snowball.runs["attack"] == "lira"]) == {200}


def test_what_the_model_adds_is_paired_by_split(snowball):
    cell = snowball.runs.query("edge_access == 'orig' and (attack == 'lira' or blind_of == 'lira')")
    target, blind = cell.groupby(["blind_of", "split"])["auc"].mean().unstack().to_numpy()
    row = summarise_added(cell.assign(variant="")).iloc[0]
    interval = scipy.stats.ttest_rel(target, blind).confidence_interval()
    assert (row["added_auc_low"], row["added_auc_high"]) == pytest.approx(tuple(interval))


def test_further_queries_of_a_private_target_are_charged(small):
    settings = LIRA | {"attacks": "lira,learned", "models": "gap_edp", "splits": 1, "epochs": 3}
    summary = quick_study(small, **settings, shadows=4, accountant="rdp").summary.set_index(
        "attack"
    )
    assert summary["queries"].to_dict() == {"lira": 1, "learned": 3}
    for row in summary.itertuples():
        mu = np.sqrt(2 * 2 * (1 + row.queries)) / row.noise_multiplier
        assert row.epsilon_spent == pytest.approx(mu**2 / 2 + mu * np.sqrt(-2 * np.log(row.delta)))


def test_too_few_shadows_are_refused(small):
    with pytest.raises(InputError, match="learned needs at least 4 shadows"):
        jgnnmi.study(small, StudyConfig(attacks="learned", shadows=2))


def test_a_change_to_one_method_leaves_the_others_pools(small, tmp_path, monkeypatch):
    cell = {"samplers": "random", "edge_access": "no_graph", "attacks": "lira", "shadows": 2}
    counts = []
    for revisions in {}, {methods.NodePrivateVotes: 1}, {methods.GCNMethod: 1}:
        monkeypatch.setattr(methods.registry, "_OWN_REVISIONS", revisions)
        quick_study(small, **cell, shadow_dir=tmp_path)
        counts.append(len(list(tmp_path.iterdir())))
    assert counts == [2, 2, 4]  # the shadows and the blind models
