"""jgnnmi beside PyTorch Geometric and Opacus."""

import functools
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.measuring import Measured, Pair, chosen_rows, in_new_process, middle_round, timed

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


def _table_row(name: str, pairs: list[Pair]) -> str:
    (ours, theirs), ratios = middle_round(pairs)
    cells = [
        name,
        f"{ours.seconds:.3g} / {theirs.seconds:.{0 if theirs.seconds > 100 else 1}f}",
        ratios,
        f"{ours.compiling:.1f}",
        f"{ours.gigabytes:.1f} / {theirs.gigabytes:.1f}",
        f"{ours.accuracy:.3f} / {theirs.accuracy:.3f}",
    ]
    return "| " + " | ".join("" if "nan" in cell else cell for cell in cells) + " |"


def main(wanted: Callable[[str], bool], rounds: int) -> None:
    """Whole rounds take turns, since a shared machine's speed drifts over minutes."""
    measured: dict[str, list[Pair]] = {}
    for _ in range(rounds):
        _baseline_reproduction.cache_clear()
        with tempfile.TemporaryDirectory() as cache:
            for name, compare in _rows(cache):
                if wanted(name):
                    measured.setdefault(name, []).append(compare())
                    print(_table_row(name, measured[name][-1:]), file=sys.stderr)
    print("Pairs are ours / the baseline's. The baseline of `reproduce` is extrapolated.\n")
    print("| Work | Seconds a run | Times faster | Compiling, s | Peak GB | Accuracy or AUC |")
    print("| --- " * 6 + "|")
    for name, pairs in measured.items():
        print(_table_row(name, pairs))


if __name__ == "__main__":
    main(*chosen_rows(__doc__))
