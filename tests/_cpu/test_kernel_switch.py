"""With the kernels off, plain JAX gives the same results, and no tuned code runs."""

import contextlib
import cProfile
import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, assert_trees_close, quick_study

import jgnnmi
from jgnnmi import InputError, use_kernels
from jgnnmi._cpu import kernels
from jgnnmi._cpu.switch import kernels_on
from jgnnmi.cli.main import main
from jgnnmi.nn import GAT, GCN, to_jraph
from jgnnmi.training import Run

FOLDER = Path(kernels.__file__).parent


@contextlib.contextmanager
def tuned_files():
    """Those of the kernels' files whose functions are called on this thread, which traces."""
    called = set()
    with cProfile.Profile(builtins=False) as profile:
        yield called
    files = {entry.code.co_filename for entry in profile.getstats()}
    called |= {Path(file).stem for file in files if Path(file).parent == FOLDER} - {"switch"}


def test_a_study_without_kernels_runs_none_and_gives_the_same_figures(small):
    settings = {"samplers": "random", "edge_access": "all_edges", "splits": 1, "attack_splits": 1}
    with tuned_files() as called:
        plain = quick_study(small, kernels="off", **settings).summary
    assert called == set()
    with tuned_files() as called:
        to_jraph(small, "csr")
    assert called == {"csr", "tiles"}
    figures = ["train_acc", "test_acc", "auc"]
    np.testing.assert_allclose(
        plain[figures], quick_study(small, **settings).summary[figures], 0.01
    )


def test_private_training_without_kernels_runs_none_and_is_as_accurate(tmp_path):
    flags = [*SMALL, "--hidden=4", "--epochs=3", "--repeats=1"]
    flags += ["--models=gap_edp,mlp_dp", "--accountant=rdp", "--noreport"]
    with tuned_files() as called:
        assert main(["train", *flags, "--kernels=off", f"--out={tmp_path / 'off'}"]) == 0
    assert called == set()
    assert main(["train", *flags, f"--out={tmp_path / 'on'}"]) == 0
    off, on = (pd.read_csv(tmp_path / name / "summary.csv") for name in ("off", "on"))
    np.testing.assert_allclose(off["train_acc"], on["train_acc"], atol=0.015)
    for name in ("off", "on"):
        manifest = json.loads((tmp_path / name / "manifest.json").read_text())
        assert manifest["device"]["kernels"] == (name == "on")


@pytest.mark.parametrize("model", [GCN(3, 4), GAT(3, 4, heads=2)], ids=["gcn", "gat"])
def test_one_jitted_run_on_one_graph_follows_the_switch(awkward, model):
    run = jax.jit(Run(model, epochs=5))
    arguments = jax.random.key(0), to_jraph(awkward, "csr"), awkward.labels
    tuned = run(*arguments)
    assert "xla_cpu_small_call" in run.lower(*arguments).as_text()
    with use_kernels("off"):
        program = run.lower(*arguments).as_text()
        assert "xla_cpu" not in program
        assert "csr" not in program
        assert_trees_close(run(*arguments), tuned, 1e-4)


def test_they_turn_themselves_off_under_an_untested_jax(monkeypatch):
    assert kernels_on()
    monkeypatch.setattr(jax, "__version_info__", (0, 99, 0))
    assert not kernels_on()
    with use_kernels("on"):
        assert kernels_on()


def test_they_are_off_on_an_accelerator_and_cannot_be_turned_on(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert not kernels_on()
    with pytest.raises(InputError, match="for a CPU, and this is a gpu"), use_kernels("on"):
        pass


def test_a_configs_auto_leaves_the_callers_setting():
    def mechanism(rng, count):
        seen.add(kernels_on())
        return count + rng.laplace()

    for setting, expected in {"auto": False, "on": True}.items():
        seen, config = set(), jgnnmi.VerifyConfig(epsilons=1, trials=100, kernels=setting)
        with use_kernels("off"):
            jgnnmi.verify_mechanism(mechanism, config=config, neighbours=(0, 1), traced=False)
        assert seen == {expected}
    with pytest.raises(InputError, match="auto, on, off"), use_kernels("fast"):
        pass


@pytest.mark.parametrize("mark", ["xla_cpu_small_call", "xla_cpu_invented"])
def test_xla_compiles_a_kernel_into_one_function_because_of_its_mark(mark, tmp_path, monkeypatch):
    """A JAX that ignored the mark would be many times slower."""
    set_marks = kernels.set_xla_metadata

    def renamed(value, xla_cpu_small_call, **others):
        return set_marks(value, **{mark: xla_cpu_small_call}, **others)

    def total(rows):
        return jax.lax.fori_loop(1, len(rows), lambda at, t: t + kernels.row_at(rows, at), rows[0])

    monkeypatch.setattr(kernels, "set_xla_metadata", renamed)
    rows = np.ones((4096, 256), np.float32)  # too many for XLA to mark the loop itself
    compiled = kernels.kernel(total).lower(rows).compile({"xla_dump_to": str(tmp_path)})
    np.testing.assert_array_equal(compiled(rows), rows.sum(axis=0))
    objects = len(list(tmp_path.glob("*.o")))
    assert objects == 1 if mark == "xla_cpu_small_call" else objects > 1
