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


def started(program):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", PRELUDE + program], process_group=0, **pipes)


def test_the_library_does_not_fork():
    assert list(cores.side_by_side([os.getpid] * 3)) == [os.getpid()] * 3


def test_workers_give_results_in_order_and_then_the_first_error():
    program = """
parent = os.getpid()
tasks = [lambda n=n: time.sleep(0.05 * (n == 0)) or (n, os.getpid() == parent) for n in range(3)]
for result in cores.side_by_side([*tasks, lambda: 1 / 0]):
    print(*result)
"""
    output, errors = started(program).communicate(timeout=60)
    assert output.splitlines() == ["0 False", "1 False", "2 False"]
    assert errors.endswith("ZeroDivisionError: division by zero\n")


def test_a_worker_that_dies_is_an_error_and_no_hang():
    program = "list(cores.side_by_side([lambda: os._exit(9)] * 2))"
    assert "BrokenProcessPool" in started(program).communicate(timeout=60)[1]


@pytest.mark.parametrize(
    ("send", "sent", "work"), [(os.kill, signal.SIGKILL, 600), (os.killpg, signal.SIGINT, 0.2)]
)
def test_no_worker_outlives_a_kill_or_ctrl_c(send, sent, work):
    program = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    list(cores.side_by_side([lambda: os.write(1, b"busy\\n") and time.sleep({work})] * 2000))
except KeyboardInterrupt:
    pass
"""
    command = started(program)
    assert [command.stdout.readline() for _ in range(2)] == ["busy\n"] * 2
    send(command.pid, sent)
    # The pipes close only when the last worker has gone.
    assert command.communicate(timeout=60)[1] == ""
