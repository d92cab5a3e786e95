"""jgnnmi beside PyTorch Geometric and Opacus. Arguments pick the rows whose names contain them."""

import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.measuring import Measured, in_new_process, timed

Pair = tuple[Measured, Measured]

_SCHOOL = "facebook100/Berkeley13"


def training(dataset: str, model: str, runs: int, compared: int) -> Pair:
    return (
        in_new_process("ours.training", dataset, model, runs, compared),
        in_new_process("torch_study.training", model, *_inputs().training(dataset, compared)),
    )


def attacker() -> Pair:
    case = _inputs().attack_case()
    return in_new_process("ours.attacker", case, 256), in_new_process("torch_study.attacker", case)


def reproduction(cache: str, *flags: str) -> Pair:
    seconds, ours = timed(lambda: in_new_process("ours.reproduction", cache, *flags))
    return ours._replace(seconds=seconds), _baseline_reproduction()


def private_training(model: str) -> Pair:
    return (
        in_new_process("ours.private_training", _SCHOOL, model, 10),
        in_new_process("torch_gap.training", model, _inputs().holdout(_SCHOOL, model), 3),
    )


@functools.cache
def _baseline_reproduction() -> Measured:
    return in_new_process("torch_study.reproduction", _inputs().cells(), _inputs().attack_case())


def _inputs() -> Any:
    """Imported late, since each new process imports this module and torch's must not load JAX."""
    from benchmarks import inputs

    return inputs


def _rows(cache: str) -> Iterator[tuple[str, Callable[[], Pair]]]:
    yield "reproduce Cora, cold", functools.partial(reproduction, cache)
    unshared = f"{cache}/other"
    yield "reproduce Cora, cold, no report", functools.partial(reproduction, unshared, "--noreport")
    yield "reproduce Cora, cached", functools.partial(reproduction, cache)
    for dataset, runs, compared in (("Cora", 10, 2), ("PubMed", 2, 1)):
        for model in ("gcn", "sage", "gat"):
            yield f"{model}, {dataset}", functools.partial(training, dataset, model, runs, compared)
    yield "attacker, Cora", attacker
    for model in ("gap_edp", "gap_ndp", "mlp_dp"):
        yield f"{model}, Berkeley13", functools.partial(private_training, model)


def main(picked: list[str]) -> None:
    print("Pairs are ours / the baseline's. The baseline of `reproduce` is extrapolated.\n")
    print("| Work | Seconds a run | Times faster | Compiling, s | Peak GB | Accuracy or AUC |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as cache:
        for name, compare in _rows(cache):
            if not picked or any(part in name for part in picked):
                ours, theirs = compare()
                cells = [
                    name,
                    f"{ours.seconds:.3g} / {theirs.seconds:.4g}",
                    f"{theirs.seconds / ours.seconds:.1f}",
                    f"{ours.compiling:.1f}",
                    f"{ours.gigabytes:.1f} / {theirs.gigabytes:.1f}",
                    f"{ours.accuracy:.3f} / {theirs.accuracy:.3f}",
                ]
                print("|", " | ".join("" if "nan" in c else c for c in cells), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
