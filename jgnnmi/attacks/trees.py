"""Boosted trees, for the learner that measures what a model adds."""

import functools
from collections.abc import Callable

import numpy as np
from threadpoolctl import ThreadpoolController

# On fewer rows threads gain little, and on a busy machine they wait for each other ten times over.
_FEWEST_ROWS_FOR_THREADS = 10_000
# Made after scikit-learn's import, since it knows only the libraries that are loaded by then.
_pools = functools.cache(ThreadpoolController)


def fit_trees(
    rows: np.ndarray, is_member: np.ndarray, *, count: int, depth: int, seed: int
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function from rows to their log-odds of membership."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import

    trees = HistGradientBoostingClassifier(
        max_iter=count, max_depth=depth, max_bins=63, early_stopping=False, random_state=seed
    )
    threads = 1 if len(rows) < _FEWEST_ROWS_FOR_THREADS else None
    with _pools().limit(limits=threads, user_api="openmp"):
        trees.fit(rows, is_member)

    def log_odds_of(rows: np.ndarray) -> np.ndarray:
        with _pools().limit(limits=threads, user_api="openmp"):
            return trees.decision_function(rows)

    return log_odds_of
