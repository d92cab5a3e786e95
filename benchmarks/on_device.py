"""Our side of `benchmarks.accelerator`. Each function runs in a new process."""

import contextlib
import functools
import importlib.metadata
import os
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jgnnmi
from benchmarks import agreement, inputs, ours, scaling
from benchmarks.measuring import timed
from jgnnmi.devices import as_accelerator, device_memory

_IMITATED_MEMORY = 2**31
_DATASETS = ("cora", "chameleon", "pubmed")


def _part(work: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    """It is told whether to be small, as on a CPU."""

    @functools.wraps(work)
    def run(*arguments: Any) -> dict[str, Any]:
        small = jax.default_backend() == "cpu"
        imitated = as_accelerator(_IMITATED_MEMORY) if small else contextlib.nullcontext()
        with imitated, warnings.catch_warnings(action="ignore"):
            return work(small, *arguments)

    return run


def _is_here(dataset: str) -> bool:
    folder = os.environ.get("JGNNMI_DATA_DIR")
    return folder is not None and Path(folder, dataset).is_dir()


@_part
def description(small: bool) -> dict[str, Any]:
    return {
        "kind": jax.devices()[0].device_kind,
        "count": jax.device_count(),
        "gigabytes": device_memory() / 1e9,
        "imitated": small,
        "cores": os.cpu_count(),
        "versions": {name: importlib.metadata.version(name) for name in ("jax", "flax", "optax")},
    }


@_part
def checks(small: bool, part: int, parts: int) -> dict[str, Any]:
    def check(case: str) -> dict[str, Any]:
        try:
            seconds, differences = timed(lambda: agreement.differences(case))
        except Exception as error:
            return {"agrees": False, "error": repr(error)}
        off = [name for name, size in differences.items() if not size <= agreement.TOLERANCE]
        largest = max(np.nan_to_num(list(differences.values()), nan=1))
        return {"agrees": not off, "largest_difference": largest, "off": off, "seconds": seconds}

    jax.config.update("jax_disable_most_optimizations", small)
    return {case: check(case) for case in list(agreement.CASES)[part::parts]}


@_part
def many_gcns(small: bool) -> dict[str, Any]:
    """A few runs give the accuracy, and the plain loop's time for each."""
    dataset = "cora" if _is_here("cora") else "demo"
    runs, compared = (4, 2) if small else (256, 16)
    measured = ours.training(dataset, "gcn", runs, compared)
    return {
        "dataset": dataset,
        "runs": runs,
        "seconds_a_run": measured.seconds,
        "compiling": measured.compiling,
        "accuracy": measured.accuracy,
        "compared_runs": compared,
        "baseline_inputs": inputs.training(dataset, runs),
    }


@_part
def reproduction(small: bool) -> dict[str, Any]:
    """Cold, and without the report, which the host draws."""
    if not all(map(_is_here, _DATASETS)):
        return {"skipped": "JGNNMI_DATA_DIR does not point at the real graphs"}
    less = (
        {"datasets": "cora", "models": "gcn", "train_fractions": 0.1, "splits": 1} if small else {}
    )
    with tempfile.TemporaryDirectory() as out:
        config = jgnnmi.ReproduceConfig(**less, report=False)
        results = jgnnmi.reproduce(config, out=out, progress=False)
    differences = results.tables["agreement"].set_index("figure")["mean_absolute_difference"]
    return {"shortened": less, "cells": len(results.summary), "from_paper": differences.to_dict()}


@_part
def largest(small: bool) -> dict[str, Any]:
    nodes = 18_000 if small else scaling.LARGEST
    measured = scaling.largest("auto", nodes)
    peak = (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    facts = {"seconds": measured.seconds, "accuracy": measured.accuracy, "peak_bytes": peak}
    return {"model": "gap_edp", "nodes": nodes, **facts}
