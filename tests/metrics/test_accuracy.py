"""Whether a model is better than guessing."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from jgnnmi.metrics.accuracy import skill


@pytest.mark.parametrize(
    ("sizes", "recalls", "at_chance"),
    [
        ([4000, 10], [1, 0], True),
        ([4000, 10], [1, 0.2], True),
        ([300, 300, 300], [0.35, 0.35, 0.35], True),
        ([4, 4], [0.75, 0.5], True),
        ([100_000, 100_000], [0.51, 0.51], True),
        ([300, 300, 300], [0.45, 0.45, 0.45], False),
        ([4000, 100], [0.9, 0.8], False),  # less accurate than the guess, yet it has learned
    ],
)
def test_skill_equals_scikit_learns_and_needs_a_clear_margin(sizes, recalls, at_chance):
    labels = np.repeat(range(len(sizes)), sizes)
    right = np.concatenate([np.arange(n) < n * r for n, r in zip(sizes, recalls, strict=True)])
    guesses = np.where(right, labels, (labels + 1) % len(sizes))
    found = skill(np.eye(len(sizes))[np.r_[guesses, 0]], np.r_[labels, -1], np.True_)
    expected = max(sizes) / sum(sizes), balanced_accuracy_score(labels, guesses), at_chance
    assert found == pytest.approx(expected)
