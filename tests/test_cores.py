"""Forks run in a process of their own: a test runner has threads that they must not copy."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jgnnmi import cores

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")

# The module alone, without the seconds that the package's imports take.
PRELUDE = f"""
import os, signal, sys, time
from functools import partial
sys.path.append({str(Path(cores.__file__).parent)!r})
import cores
cores.usable_cores = lambda: 2
cores.allow_forks()
parent = os.getpid()
def nap(seconds, announce=False):
    if announce:
        os.write(1, b".")
    time.sleep(seconds)
    return seconds, os.getpid() == parent
many = [partial(nap, 0.1)] * 2000
"""


def started(program):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", PRELUDE + program], process_group=0, **pipes)


def ended(command):
    """Its output and its errors: the pipes close only when the last worker has gone."""
    try:
        return command.communicate(timeout=60)
    except subprocess.TimeoutExpired:
        os.killpg(command.pid, signal.SIGKILL)
        raise


def test_the_library_does_not_fork():
    assert cores.side_by_side([os.getpid] * 3) == [os.getpid()] * 3


def test_workers_give_results_in_order_or_the_first_error():
    program = """
print(cores.side_by_side([partial(nap, seconds) for seconds in (0.05, 0, 0.01)]))
cores.side_by_side([int, partial(pow, 0, -1), [].pop, *many])
"""
    output, errors = ended(started(program))
    assert output == "[(0.05, False), (0, False), (0.01, False)]\n"
    assert errors.splitlines()[-1].startswith("ZeroDivisionError")


def test_a_worker_that_dies_is_an_error_and_no_hang():
    assert (
        "BrokenProcessPool" in ended(started("cores.side_by_side([int, partial(os._exit, 9)])"))[1]
    )


def test_no_worker_outlives_a_kill():
    command = started("cores.side_by_side([partial(nap, 600, announce=True)] * 2)")
    assert command.stdout.read(2) == ".."
    command.kill()
    assert ended(command) == ("", "")


# Both workers have started, and every task is queued, by the time of the press.
PRESSED = """
import multiprocessing
from concurrent import futures
meeting, result = multiprocessing.get_context("fork").Barrier(3), futures.Future.result
def meet():
    meeting.wait()
def press_then_wait(future, *timeout):
    futures.Future.result = result
    meet()
    os.killpg(0, signal.SIGINT)
    return result(future)
futures.Future.result = press_then_wait
"""


def test_ctrl_c_drops_the_waiting_tasks_and_no_worker_reports_it():
    program = """
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    cores.side_by_side([meet, meet, *many])
except KeyboardInterrupt:
    print("interrupted")
"""
    assert ended(started(PRESSED + program)) == ("interrupted\n", "")


def test_a_job_that_ignores_ctrl_c_loses_no_result():
    program = """
signal.signal(signal.SIGINT, signal.SIG_IGN)
print(cores.side_by_side([meet, meet, int]))
"""
    assert ended(started(PRESSED + program)) == ("[None, None, 0]\n", "")
