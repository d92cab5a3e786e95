"""The ROC figures as pure JAX functions."""

import jax
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score, roc_curve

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


@pytest.mark.parametrize(
    "scores", [np.array([1 - 1e-9, 1 - 2e-9]), [1e300, 1e200], np.array([2**40 + 1, 2**40])]
)
def test_scores_that_differ_only_in_64_bits_are_not_tied(scores):
    members = np.array([True, False])
    assert auc(scores, members) == advantage(scores, members) == tpr_at_fpr(scores, members, 0) == 1
