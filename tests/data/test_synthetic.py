"""The generated demo graph."""

import pytest
from helpers import dense

import jgnnmi
from jgnnmi import DemoConfig, InputError
from jgnnmi.data.graph import fingerprint


@pytest.mark.parametrize("homophily", [0.0, 0.3, 0.9])
def test_the_generator_gives_what_was_asked(homophily):
    config = DemoConfig(nodes=5000, classes=4, features=300, mean_degree=8, homophily=homophily)
    graph = jgnnmi.generate(config)
    row = jgnnmi.describe(graph).iloc[0]
    assert row[["nodes", "classes", "features", "synthetic"]].tolist() == [5000, 4, 300, True]
    assert row["mean_degree"] == pytest.approx(8, rel=0.01)
    assert row["homophily"] == pytest.approx(homophily, abs=0.02)
    assert graph.adjacency.sum(axis=1).max() > 10 * 8
    assert dense(graph.features).mean() < 0.06


def test_the_generator_is_seeded():
    first, again, other = (fingerprint(jgnnmi.generate(DemoConfig(seed=s))) for s in (0, 0, 1))
    assert first == again == fingerprint(jgnnmi.load("demo")) != other


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"nodes": 3}, "5 classes"), ({"nodes": 10}, "too dense"), ({"nodes": 10**9}, "20,000,000")],
)
def test_an_impossible_demo_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        jgnnmi.generate(DemoConfig(**settings))
