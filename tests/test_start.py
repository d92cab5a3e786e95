import gc
import subprocess
import sys

import pytest

from jgnnmi.memory import collector_paused


def test_the_command_starts_without_the_libraries_that_are_slow_to_import():
    slow = {"dp_accounting", "scipy.optimize", "scipy.stats", "sklearn"}
    code = "import sys, jgnnmi.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "jax" in loaded
    assert not slow.intersection(loaded)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_pause_leaves_the_collector_as_it_was(frozen):
    if frozen:
        gc.freeze()
    try:
        with collector_paused():
            assert not gc.isenabled()
        assert gc.isenabled()
        assert bool(gc.get_freeze_count()) == frozen
    finally:
        gc.unfreeze()
