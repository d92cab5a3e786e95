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
import os, sys, time
sys.path.append({str(Path(cores.__file__).parent)!r})
import cores
cores.usable_cores = lambda: 2
cores.allow_forks()
"""

# One Ctrl-C to the whole group, as a terminal sends it, from whichever process comes first.
PRESSING = """
import itertools, multiprocessing, signal
from concurrent import futures
first = multiprocessing.get_context("fork").Lock()
def press():
    if first.acquire(block=False):
        os.killpg(0, signal.SIGINT)
def press_in(owner, name, call):
    method, calls = getattr(owner, name), itertools.count(1)
    setattr(owner, name, lambda *given: (next(calls) == call and press()) or method(*given))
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
parent = os.getpid()
tasks = [lambda n=n: time.sleep(0.05 * (n == 0)) or (n, os.getpid() == parent) for n in range(3)]
print(cores.side_by_side(tasks))
cores.side_by_side([*tasks, lambda: 1 / 0, lambda: [][0], *[lambda: time.sleep(0.2)] * 2000])
"""
    output, errors = ended(started(program))
    assert output == "[(0, False), (1, False), (2, False)]\n"
    assert errors.endswith("ZeroDivisionError: division by zero\n")


def test_a_worker_that_dies_is_an_error_and_no_hang():
    program = "cores.side_by_side([lambda: None, lambda: os._exit(9)])"
    assert "BrokenProcessPool" in ended(started(program))[1]


def test_no_worker_outlives_a_kill():
    command = started('cores.side_by_side([lambda: os.write(1, b".") and time.sleep(600)] * 2)')
    assert command.stdout.read(2) == ".."
    command.kill()
    assert ended(command) == ("", "")


@pytest.mark.parametrize(
    "moment",
    [
        "os.register_at_fork(after_in_parent=press)",
        "os.register_at_fork(after_in_child=press)",
        "press_in(futures.ProcessPoolExecutor, 'submit', call=1000)",
        "press_in(futures.Future, 'result', call=2)",
    ],
)
def test_ctrl_c_at_any_moment_drops_the_waiting_tasks(moment):
    program = f"""
signal.signal(signal.SIGINT, signal.default_int_handler)
{moment}
try:
    cores.side_by_side([lambda: time.sleep(0.1)] * 2000)
except KeyboardInterrupt:
    print("interrupted", signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
    assert ended(started(PRESSING + program)) == ("interrupted True\n", "")


def test_a_job_that_ignores_ctrl_c_loses_no_result():
    program = """
signal.signal(signal.SIGINT, signal.SIG_IGN)
press_in(futures.Future, "result", call=1)
print(cores.side_by_side([int] * 3))
"""
    assert ended(started(PRESSING + program)) == ("[0, 0, 0]\n", "")
