"""jgnnmi beside tuned PyTorch, and beside plain PyTorch Geometric and Opacus."""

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
        in_new_process("torch_tuned.training", model, *_inputs().training(dataset, runs), compared),
    )


def attacker() -> Pair:
    case = _inputs().attack_case()
    return tuple(in_new_process(f"{side}.attacker", case, 256) for side in ("ours", "torch_tuned"))


def reproduction(baseline: Callable[[], Measured], cache: str, *flags: str) -> Pair:
    return _whole_process("ours.reproduction", cache, *flags), baseline()


@functools.cache
def _whole_process(function: str, *arguments: Any) -> Measured:
    """Once a round, whichever rows show it."""
    if function.startswith("torch"):
        arguments = _inputs().cells()
    seconds, measured = timed(lambda: in_new_process(function, *arguments))
    return measured._replace(seconds=seconds)


def private_training(model: str) -> Pair:
    return (
        in_new_process("ours.private_training", _SCHOOL, model, 10),
        in_new_process("torch_gap.training", model, _inputs().holdout(_SCHOOL, model), 3),
    )


def _plain_reproduction() -> Measured:
    firsts = [splits[0] for splits in _inputs().cells()[1]]
    return in_new_process("torch_plain.reproduction", firsts, _inputs().attack_case())


def _inputs() -> Any:
    """Imported late, since each new process imports this module and torch's must not load JAX."""
    from benchmarks import inputs

    return inputs


def _rows(cache: str) -> Iterator[tuple[str, Callable[[], Pair]]]:
    tuned = functools.partial(_whole_process, "torch_tuned.reproduction")
    yield "reproduce Cora, cold", functools.partial(reproduction, tuned, cache)
    unshared = f"{cache}/other", "--noreport"
    yield "reproduce Cora, cold, no report", functools.partial(reproduction, tuned, *unshared)
    yield "reproduce Cora, cached", functools.partial(reproduction, tuned, cache, "--report")
    plain = functools.partial(reproduction, _plain_reproduction, cache)
    yield "reproduce Cora beside the plain loop", plain
    for dataset, runs, compared in (("Cora", 10, 2), ("PubMed", 2, 1)):
        for model in ("gcn", "sage", "gat"):
            yield f"{model}, {dataset}", functools.partial(training, dataset, model, runs, compared)
    yield "attacker, Cora", attacker
    for model in ("gap_edp", "gap_ndp", "mlp_dp"):
        yield (
            f"{model}, Berkeley13, beside the plain loop",
            functools.partial(private_training, model),
        )


def _table_row(name: str, pairs: list[Pair]) -> str:
    (ours, theirs), ratios = middle_round(pairs)
    cells = [
        name,
        f"{ours.seconds:.3g} / {theirs.seconds:{'.0f' if theirs.seconds > 100 else '.3g'}}",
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
        _whole_process.cache_clear()
        with tempfile.TemporaryDirectory() as cache:
            for name, compare in _rows(cache):
                if wanted(name):
                    measured.setdefault(name, []).append(compare())
                    print(_table_row(name, measured[name][-1:]), file=sys.stderr)
    print("Pairs are ours / the baseline's. The plain loop's `reproduce` is extrapolated.\n")
    print("| Work | Seconds a run | Times faster | Compiling, s | Peak GB | Accuracy or AUC |")
    print("| --- " * 6 + "|")
    for name, pairs in measured.items():
        print(_table_row(name, pairs))


if __name__ == "__main__":
    main(*chosen_rows(__doc__))
