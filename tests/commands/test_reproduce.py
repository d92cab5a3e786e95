"""`reproduce` sets our figures beside the paper's."""

import pytest

import jgnnmi
from jgnnmi import ReproduceConfig


def test_a_slice_of_the_reproduction(data_dir, optimised):
    config = ReproduceConfig(
        datasets="cora", models="gcn", train_fractions=0.1, splits=2, data_dir=data_dir
    )
    results = jgnnmi.reproduce(config)
    summary = results.summary.set_index(["sampler", "edge_access"])
    random, snowball = summary.loc["random", "orig"], summary.loc["snowball", "orig"]
    assert (random["published_advantage"], random["errata"]) == (0.8559, "")
    assert random["null_advantage"] == pytest.approx(0.09, abs=0.01)
    assert (snowball["printed_gap"], snowball["errata"]) == (21.9735, "gap")
    assert snowball["published_gap"] == pytest.approx(100 * (0.9970 - 0.7151) / 0.9970)
    assert results.tables["degrees"]["published_train_degree"].tolist() == [0.34, 1.68]
    agreement = results.tables["agreement"].set_index("figure")["mean_absolute_difference"]
    assert agreement[["train_acc", "test_acc"]].max() < 0.03
    assert agreement["advantage"] < 0.08
