"""Intervals and standard errors, against SciPy and against fresh draws."""

import numpy as np
import pytest
import scipy.stats
from sklearn.metrics import roc_auc_score

from jgnnmi.metrics.differences import paired, unpaired
from jgnnmi.metrics.intervals import bootstrap_estimate
from jgnnmi.metrics.roc import roc_errors, roc_figures

pytestmark = pytest.mark.filterwarnings("ignore:.*guessing")


def test_intervals_are_scipys():
    first, second = np.random.default_rng(0).normal(size=(2, 7)) * [[1], [3]]
    assert paired(first, second).interval() == pytest.approx(
        scipy.stats.ttest_rel(second, first).confidence_interval()
    )
    welch = scipy.stats.ttest_ind(second[:4], first, equal_var=False).confidence_interval(0.99)
    assert unpaired(first, second[:4]).interval(5) == pytest.approx(welch)


def test_the_errors_over_nodes_are_the_spread_of_fresh_draws():
    rng, is_member = np.random.default_rng(0), np.arange(2000) % 2 == 0
    draws = rng.normal(size=(300, 2000)) + is_member
    errors = [roc_errors(scores, is_member) for scores in draws[:10]]
    spread = {"auc": np.std([roc_auc_score(is_member, scores) for scores in draws])}
    spread["tpr_at_1pct"] = np.std(
        [roc_figures(scores, is_member)["tpr_at_1pct"] for scores in draws]
    )
    for figure, true in spread.items():
        assert np.mean([each[figure] for each in errors]) == pytest.approx(true, rel=0.2)


def test_the_bootstrap_matches_scipys():
    values = np.random.default_rng(0).normal(size=10)
    expected = scipy.stats.bootstrap(
        [values], np.mean, method="percentile", rng=0
    ).confidence_interval
    assert bootstrap_estimate(values)[2:] == pytest.approx(tuple(expected), abs=0.04)
