"""Scores leave a study whole, and the pure ROC figures give its tables from them."""

import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import quick_study
from sklearn.metrics import roc_auc_score, roc_curve

import jgnnmi
from jgnnmi import InputError
from jgnnmi.metrics import advantage, auc, tpr_at_fpr


@jax.jit
def figures(scores, members, where=None):
    low = (tpr_at_fpr(scores, members, rate, where=where) for rate in (0, 0.01, 0.07))
    return auc(scores, members, where=where), advantage(scores, members, where=where), *low


@pytest.mark.parametrize("values", [1, 2, 7, 10**6])
def test_the_pure_figures_are_scikit_learns_under_vmap_with_ties_and_a_mask(values):
    rng, members = np.random.default_rng(values), np.arange(400) % 2 == 0
    where = np.arange(400) < 200  # a hundred non-members, so that the rates are met exactly
    scores = np.floor(values * (rng.random((20, 400)) + members / 4) / 1.25).astype("f4")
    scores[:, 300:303] = np.nan, np.inf, -np.inf
    found = np.transpose(jax.vmap(figures, (0, None, None))(scores, members, where))
    for row, ours in zip(scores[:, where], found, strict=True):
        fpr, tpr, _ = roc_curve(members[where], row, drop_intermediate=False)
        low = [tpr[fpr <= rate].max() for rate in (0, 0.01, 0.07)]
        expected = [roc_auc_score(members[where], row), max(tpr - fpr), *low]
        np.testing.assert_allclose(ours, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("scores", "members"),
    [([1, np.nan], [True, False]), ([1, 2], [True] * 2), ([1, 2], [False] * 2)],
)
def test_a_figure_that_is_undefined_is_nan_and_never_chance(scores, members):
    assert np.isnan(figures(np.float32(scores), np.array(members))).all()


@pytest.mark.parametrize("members", [[0, 2, 1], [True, False], [[True, False, True]]])
def test_members_that_are_no_mask_are_refused(members):
    with pytest.raises(InputError, match="Boolean masks of that length"):
        auc(np.ones(3), np.array(members))


def test_the_figures_lower_for_cuda_and_tpu():
    exported = jax.export.export(figures, platforms=("cuda", "tpu"))(
        np.ones(9, "f4"), np.ones(9, bool)
    )
    assert [value.shape for value in exported.out_avals] == [()] * 5


def test_saved_scores_give_each_runs_auc(small, tmp_path):
    graph = dataclasses.replace(small, ids=[f"={at}" for at in range(200)])
    settings = {"samplers": "random", "attacks": "loss,mlp,blind", "degree_control": True}
    results = quick_study(graph, tmp_path, save_scores=True, **settings)
    scores = jgnnmi.load_results(tmp_path).tables["scores"]
    pd.testing.assert_frame_equal(scores, results.tables["scores"])
    keys = ["edge_access", "attack", "blind_of", "split", "attack_split"]
    runs = results.runs.set_index(keys).sort_index()
    for names, run in scores.groupby(keys):
        assert roc_auc_score(run["member"], run["score"]) == pytest.approx(runs["auc"][names])
        assert run["member"].sum() == runs["scored_members"][names]
    assert len(scores.drop_duplicates(keys[:3])) == len(results.summary)
    assert set(scores["node"]) == set(graph.ids)
    assert set(scores.query("attack == 'loss'")["attack_split"]) == {0}


@pytest.mark.parametrize("asked", [True, False])
def test_an_audit_keeps_each_nodes_own_score_if_asked(small, asked):
    members = np.arange(200) % 2 == 0
    margins = np.arange(200) / 50
    config = jgnnmi.AuditConfig(attacks="loss", degree_control=False, save_scores=asked)
    tables = jgnnmi.audit(small, members, np.eye(3)[small.labels] * margins[:, None], config).tables
    assert ("scores" in tables) == asked
    if asked:
        assert tables["scores"]["member"].tolist() == members.tolist()
        expected = margins - np.log(np.exp(margins) + 2)
        np.testing.assert_allclose(tables["scores"]["score"], expected, atol=1e-5)
