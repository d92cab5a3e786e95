"""The main baseline: the whole study in tuned PyTorch, with a process for each core.

It is given the graph and the splits, and draws no report.
"""

import ctypes
import multiprocessing
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from benchmarks.measuring import Measured, peak_gigabytes, timed
from benchmarks.torch_attackers import scores_of
from benchmarks.torch_targets import DEVICE, EPOCHS, HEADS, Arrays, Graphs, on_device, trained

MODELS = ("gat", "sage", "gcn")  # the slowest first, so that no core is left waiting
_ROWS_A_STACK, _ATTACKERS_A_STACK = 8000, 135  # the fastest on a CPU; a GPU takes all at once
_CORES = 1 if DEVICE == "cuda" else len(os.sched_getaffinity(0))
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these

_peaks: dict[int, float] = {}


def device() -> str:
    return torch.cuda.get_device_name() if DEVICE == "cuda" else DEVICE


def _tune() -> None:
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.set_float32_matmul_precision("high" if DEVICE == "cuda" else "highest")  # as JAX's
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    for setting in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):  # or each step would fault its pages in anew
        ctypes.CDLL(None).mallopt(setting, 2**30)


def _in_worker(work: Callable[..., Any], place: int, *arguments: Any) -> tuple[Any, ...]:
    torch.manual_seed(place)
    return work(*arguments), os.getpid(), peak_gigabytes()


def _on_every_core(work: Callable[..., Any], tasks: Sequence[tuple[Any, ...]]) -> list[Any]:
    calls = [(work, place, *task) for place, task in enumerate(tasks)]
    if DEVICE == "cuda":
        found = [_in_worker(*call) for call in calls]
    else:
        with multiprocessing.get_context("fork").Pool(_CORES) as pool:
            found = pool.starmap(_in_worker, calls, 1)
    _peaks[len(_peaks)] = sum({process: peak for _, process, peak in found}.values())
    return [result for result, *_ in found]


def _stacks(model: str, splits: Sequence[Arrays]) -> list[Sequence[Arrays]]:
    rows = len(splits[0]["labels"]) * (HEADS if model == "gat" else 1)
    size = len(splits) if DEVICE == "cuda" else max(1, _ROWS_A_STACK // rows)
    return [splits[at : at + size] for at in range(0, len(splits), size)]


def _weights(model: str, splits: Sequence[Arrays]) -> dict[str, np.ndarray]:
    return {k: v.cpu().numpy() for k, v in trained(model, splits).state_dict().items()}


@torch.no_grad()
def _logits(targets: Any, whole: Arrays, adjacencies: Sequence[Any]) -> np.ndarray:
    graphs = Graphs(targets.model, [whole | {"adjacency": each} for each in adjacencies])
    return targets(graphs).cpu().numpy()


def training(model: str, whole: Arrays, splits: Sequence[Arrays], compared: int) -> Measured:
    """Warm. Its accuracy is on the first splits, as ours is."""
    _tune()
    trained(model, splits[:1], 2)
    stacks = _stacks(model, splits)
    seconds, found = timed(lambda: _on_every_core(_weights, [(model, each) for each in stacks]))
    logits: list[np.ndarray] = []
    for stack, weights in zip(stacks, found, strict=True):
        if len(logits) < compared:
            targets = trained(model, stack, 1)
            targets.load_state_dict({name: on_device(each) for name, each in weights.items()})
            logits += list(_logits(targets, whole, [whole["adjacency"]] * len(stack)))
    accuracies = [
        np.mean(own.argmax(1) == whole["labels"], where=~split["is_member"])
        for own, split in zip(logits[:compared], splits, strict=False)
    ]
    return Measured(seconds / len(splits), np.mean(accuracies), gigabytes=max(_peaks.values()))


def _attacked(cases: Sequence[Arrays], epochs: int = EPOCHS, compiled: bool = False) -> np.ndarray:
    """Each attacker's AUC and advantage."""
    rows, known, scored, members = (
        on_device(np.stack([case[name] for case in cases]))
        for name in ("rows", "known", "scored", "is_member")
    )
    scores = scores_of(rows, known, members.float(), epochs, compiled).gather(1, scored)
    flagged = members.gather(1, scored).gather(1, scores.argsort(descending=True))
    tpr, fpr = (side.cumsum(1) / side.sum(1, keepdim=True) for side in (flagged, ~flagged))
    return torch.stack([torch.trapezoid(tpr, fpr), (tpr - fpr).amax(1)], 1).cpu().numpy()


def _attacker_stacks(cases: Sequence[Arrays]) -> list[Sequence[Arrays]]:
    count = 1 if DEVICE == "cuda" else _CORES * -(-len(cases) // (_CORES * _ATTACKERS_A_STACK))
    return [cases[at::count] for at in range(count)]


def attacker(case: Arrays, runs: int) -> Measured:
    """Warm, so here `torch.compile` helps."""
    _tune()
    stacks = _attacker_stacks([case] * runs)
    _attacked(stacks[0], 1, compiled=True)
    seconds, found = timed(lambda: _on_every_core(_attacked, [(s, EPOCHS, True) for s in stacks]))
    return Measured(seconds / runs, np.concatenate(found)[:, 0].mean(), gigabytes=_peaks[0])


def _cases(model: str, whole: Arrays, splits: Sequence[Arrays]) -> list[Arrays]:
    """Trains and queries some targets, and gives what each of their attackers starts from."""
    targets, cases = trained(model, splits), []
    for name in ("orig", "all_edges", "no_graph"):
        logits = _logits(targets, whole, [split["queries"][name] for split in splits])
        posteriors = torch.as_tensor(logits).softmax(2).numpy()
        losses = -np.log(
            np.take_along_axis(posteriors, whole["labels"][None, :, None], 2).clip(1e-12)
        )
        for rows, split in zip(np.concatenate([posteriors, losses], 2), splits, strict=True):
            cases += [
                {"rows": rows, "known": known, "scored": scored, "is_member": split["is_member"]}
                for known, scored in split["attack_splits"]
            ]
    return cases


def reproduction(whole: Arrays, cells: Sequence[Sequence[Arrays]]) -> Measured:
    """The caller times this whole process, from before Python starts. It gives the mean AUC."""
    _tune()
    largest_first = sorted(cells, key=lambda splits: -len(splits[0]["labels"]))
    tasks = [
        (m, whole, stack) for m in MODELS for cell in largest_first for stack in _stacks(m, cell)
    ]
    cases = [case for found in _on_every_core(_cases, tasks) for case in found]
    figures = _on_every_core(_attacked, [(stack,) for stack in _attacker_stacks(cases)])
    return Measured(0, np.concatenate(figures)[:, 0].mean(), gigabytes=max(_peaks.values()))
