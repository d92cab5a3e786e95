"""The benchmarks use private parts, so a change to those must not leave them broken. No timing."""

from pathlib import Path


def test_our_side_trains_and_queries(small, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    from benchmarks import ours

    (split,) = ours.splits_of(small, 0.5, "random", 1)
    (weights,) = ours.train_targets(small, "gcn", [split])
    right = ours.logits_of(small, "gcn", weights).argmax(axis=1) == small.labels
    assert right[split.members].mean() > 0.9
