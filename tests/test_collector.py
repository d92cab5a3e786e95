import gc

import pytest

from jgnnmi.memory import collector_paused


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
