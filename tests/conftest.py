import os
import socket
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest

import jgnnmi

REAL_GRAPHS = ("cora", "citeseer", "pubmed", "chameleon", "amazon_computers", "facebook100")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """A test that would download a real file fails instead."""
    resolve = socket.getaddrinfo

    def guarded(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"the test reached for {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(autouse=True, scope="session")
def scratch_cache(tmp_path_factory):
    """Commands that tests start keep their compiled programs out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.mktemp("compiled")))
        yield


@pytest.fixture
def unoptimised(monkeypatch):
    """For tests of many tiny programs, whose time is nearly all LLVM's."""
    monkeypatch.setattr("jgnnmi.training.programs._compiler_options", dict)
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture(scope="session")
def data_dir():
    folder = Path(os.environ.get("JGNNMI_DATA_DIR", "absent"))
    if not all((folder / name).is_dir() for name in REAL_GRAPHS):
        pytest.skip("JGNNMI_DATA_DIR does not point at the real graphs")
    return folder


@pytest.fixture(scope="session")
def small():
    return jgnnmi.generate(jgnnmi.DemoConfig(nodes=200, classes=3, features=60))


@pytest.fixture(scope="session")
def awkward():
    """Thirty nodes: a hub, isolated nodes, zero feature rows and unlabelled nodes."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(30, 12)) * (rng.random((30, 12)) < 0.15)
    features[3] = 0
    labels = rng.integers(3, size=30)
    labels[[4, 9]] = -1
    hub = [(0, other) for other in range(1, 15)]
    edges = np.concatenate([rng.integers(26, size=(30, 2)), hub])
    return jgnnmi.Graph(features=features, labels=labels, edges=edges)
