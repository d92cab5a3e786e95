import gc
import os
import socket
from pathlib import Path

import hypothesis
import jax
import numpy as np
import pytest
from helpers import default_audit, leaking

import jgnnmi
from jgnnmi.attacks import stand_in
from jgnnmi.engine import stand_ins
from jgnnmi.report import layout, page

REAL_GRAPHS = ("cora", "citeseer", "pubmed", "chameleon", "amazon_computers", "facebook100")
ALL_RECIPES, USUAL_STAND_INS = dict(stand_ins.RECIPES), stand_in._USUAL
# The folders that test the kernels, and `cli`, which runs each command as a user does.
WITH_KERNELS = ("_cpu", "nn", "training", "cli")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")

gc.set_threshold(20_000)  # as the command does: tracing makes many objects, and few cycles

# XLA's older emitters, which JAX 0.10 still has, compile a third sooner. XLA reads its flags once,
# when it is first used. Child processes inherit them, and so find our programs in the cache.
OLDER_EMITTERS = jax.__version_info__ < (0, 11)
if OLDER_EMITTERS and "fusion_emitters" not in (flags := os.environ.get("XLA_FLAGS", "")):
    quicker = "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    os.environ["XLA_FLAGS"] = f"{quicker} {flags}".strip()


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("JGNNMI_TEST_ALL") and reporter and reporter.stats.get("skipped"):
        reporter.write_line("JGNNMI_TEST_ALL is set, so a skipped test is a failure")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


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
def quick_compilation(tmp_path_factory, worker_id):
    """Tiny programs spend nearly all their time in LLVM. Workers and commands share a cache."""
    own = tmp_path_factory.getbasetemp()
    cache = (own if worker_id == "master" else own.parent) / "jax"
    settings = {
        "jax_compilation_cache_dir": os.environ.get("JAX_COMPILATION_CACHE_DIR", str(cache)),
        "jax_persistent_cache_min_compile_time_secs": 0.1,
        "jax_disable_most_optimizations": True,
        "jax_traceback_in_locations_limit": 0,
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            jax.config.update(name, value)
            patch.setenv(name.upper(), str(value))
        yield


@pytest.fixture(autouse=True, scope="module")
def kernels_where_they_are_tested(request):
    """The CPU kernels double the time to compile a tiny program, so most tests use plain JAX."""
    with jgnnmi.use_kernels("auto" if request.path.parent.name in WITH_KERNELS else "off"):
        yield


@pytest.fixture(autouse=True, scope="session")
def few_stand_ins():
    """Every default audit trains stand-ins, and most tests need only a few, of one recipe."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stand_in, "_USUAL", 8)
        for name in list(ALL_RECIPES)[1:]:
            patch.delitem(stand_ins.RECIPES, name)
        yield


@pytest.fixture
def all_stand_ins(monkeypatch):
    monkeypatch.setattr(stand_in, "_USUAL", USUAL_STAND_INS)
    for name, recipe in ALL_RECIPES.items():
        monkeypatch.setitem(stand_ins.RECIPES, name, recipe)


@pytest.fixture
def optimised(monkeypatch):
    """Compiles as for users: for the kernels' tests, and for those that run long."""
    if OLDER_EMITTERS:
        from jax._src import compiler

        def with_newer_emitters(*arguments, usual=compiler.get_compile_options, **settings):
            options = usual(*arguments, **settings)
            emitters = ("xla_cpu_use_fusion_emitters", True)
            if ("xla_backend_optimization_level", 0) not in options.env_option_overrides:
                options.env_option_overrides = [*options.env_option_overrides, emitters]
            return options

        monkeypatch.setattr(compiler, "get_compile_options", with_newer_emitters)
    jax.config.update("jax_disable_most_optimizations", False)
    with jgnnmi.use_kernels("auto"):
        yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def undrawn(monkeypatch):
    """For tests of a page's text. Figures are still planned, but their image files are empty."""

    def render(figure):
        return layout.Rendered(b"", b"", [(title, b"") for title, *_ in figure.tiles])

    monkeypatch.setattr(page, "render", render)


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
def medium():
    """Enough nodes for a TPR at 1% FPR, and for an AUC within a few points."""
    return jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=60))


@pytest.fixture(scope="session")
def wide():
    """Enough features for a linear model to overfit."""
    return jgnnmi.generate(jgnnmi.DemoConfig(nodes=600, classes=3, features=200))


@pytest.fixture(scope="session")
def harmless(medium):
    """Accurate outputs that know nothing of the members."""
    return leaking(medium, 0)


@pytest.fixture(scope="session")
def clean(medium, harmless):
    """The results of an audit that finds nothing, under gates that it passes."""
    return default_audit(medium, harmless, max_auc=0.6, max_tpr=0.5)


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
