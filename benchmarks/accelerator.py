"""Checks jgnnmi on this machine's accelerator, and times it beside tuned PyTorch there.

It needs no network, and writes one JSON file, anew after each part. On a CPU it runs a small
version through the accelerator's branches, whose times say nothing about an accelerator.
"""

import argparse
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.measuring import function_of

_SECONDS = 570
_CHECKERS = 4  # processes, since the checks are nearly all compiling

Call = Callable[..., Any]


def _checks(call: Call) -> dict[str, Any]:
    count = min(_CHECKERS, os.cpu_count() or 1)
    parts = call("on_device.checks", *((part, count) for part in range(count)))
    cases = {case: result for part in parts for case, result in part.items()}
    return {"agree": all(case["agrees"] for case in cases.values()), "cases": cases}


def _beside_torch(call: Call) -> dict[str, Any]:
    (ours,) = call("on_device.many_gcns", ())
    whole, splits = ours.pop("baseline_inputs")
    compared = ours["compared_runs"]
    (tuned,) = call("torch_tuned.training", ("gcn", whole, splits, compared))
    (plain,) = call("torch_plain.training", ("gcn", whole, splits[:compared]))
    (device,) = call("torch_tuned.device", ())
    for name, theirs in {"baseline": tuned, "plain_loop": plain}.items():
        ours[name] = {
            "device": device,
            "seconds_a_run": theirs.seconds,
            "accuracy": theirs.accuracy,
        }
    return ours | {"times_faster": tuned.seconds / ours["seconds_a_run"]}


def _whole_process(function: str) -> Callable[[Call], dict[str, Any]]:
    def part(call: Call) -> dict[str, Any]:
        start = time.perf_counter()
        return call(function, ())[0] | {"seconds_with_start": time.perf_counter() - start}

    return part


# Each with the most seconds that it may take, so that a slow one leaves time for the rest.
PARTS: dict[str, tuple[Callable[[Call], Any], int]] = {
    "device": (lambda call: call("on_device.description", ())[0], 60),
    "checks": (_checks, 240),
    "gcns": (_beside_torch, 120),
    "reproduction": (_whole_process("on_device.reproduction"), 240),
    "largest": (_whole_process("on_device.largest"), 240),
}


def _within(seconds: float) -> Call:
    """Gives what calls a function with each tuple of arguments, each in a process of its own."""
    deadline = time.monotonic() + seconds

    def call(function: str, *arguments: tuple[Any, ...]) -> list[Any]:
        with multiprocessing.get_context("spawn").Pool(len(arguments)) as pool:
            calls = pool.starmap_async(_call, [(function, each) for each in arguments], 1)
            return calls.get(max(deadline - time.monotonic(), 0))

    return call


def _call(function: str, arguments: tuple[Any, ...]) -> Any:
    multiprocessing.current_process().daemon = False  # so that it may have workers of its own
    if function.endswith("checks"):  # or the first process would take the device's memory
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return function_of(function)(*arguments)


def main(names: list[str], out: Path) -> int:
    """1 if a figure disagrees, or a part failed or ran out of time."""
    report: dict[str, Any] = {}
    deadline = time.monotonic() + _SECONDS
    out.parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        part, seconds = PARTS[name]
        try:
            report[name] = part(_within(min(seconds, deadline - time.monotonic())))
        except Exception as error:  # time on a device is short, so the other parts still run
            report[name] = {"error": repr(error), "trace": str(error.__cause__ or "")}
        out.write_text(json.dumps(report, indent=2) + "\n")
        print(name, {k: v for k, v in report[name].items() if k != "cases"}, flush=True)
    return int(any("error" in part or not part.get("agree", True) for part in report.values()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--out", type=Path, default=Path("build/bench-accelerator.json"))
    given = parser.parse_args()
    sys.exit(main(given.parts, given.out))
