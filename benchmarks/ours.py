"""Our side of each comparison, through the code that the commands run."""

import contextlib
import sys
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jgnnmi
from benchmarks.measuring import Measured, timed
from jgnnmi.attacks.mlp import MLPAttack
from jgnnmi.attacks.protocol import Evidence, Knowledge, Outputs
from jgnnmi.cli.main import start
from jgnnmi.engine.draws import draw_cell
from jgnnmi.methods.registry import METHODS, with_settings
from jgnnmi.methods.trained_model import Querier
from jgnnmi.methods.training_jobs import (
    PlacedGraph,
    Request,
    largest_sizes,
    training_jobs,
)
from jgnnmi.metrics.accuracy import accuracy
from jgnnmi.metrics.roc import roc_figures
from jgnnmi.seeds import Randomness, Secret, seeded_rng
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.tasks import NodeClassification
from jgnnmi.training.jobs import stream


def splits_of(graph: jgnnmi.Graph, fraction: float, sampler: str, count: int) -> list[Split]:
    config = jgnnmi.StudyConfig(splits=count)
    return [draw.split for draw in draw_cell(graph, config, fraction, sampler)]


def train_targets(graph: jgnnmi.Graph, model: str, splits: list[Split]) -> list[Any]:
    def task(split: Split) -> Any:
        return NodeClassification(graph).restrict(split, "inductive")

    method, sizes = (
        with_settings(METHODS[model], {}, graph.num_classes),
        largest_sizes(map(task, splits)),
    )
    requests = [Request(None, s, None, Randomness.seeded(i)) for i, s in enumerate(splits)]
    jobs = training_jobs(method, requests, task, sizes, None, PlacedGraph(graph))
    return [outcome.weights for _, outcome in stream(jobs, resident=True)]


def logits_of(graph: jgnnmi.Graph, model: str, weights: Any) -> np.ndarray:
    method = with_settings(METHODS[model], {}, graph.num_classes)
    job = Querier(graph).job(
        None, method, weights, None, QueryGraph(graph.adjacency), Secret(seeded_rng(0))
    )
    return next(stream([job]))[1][: graph.num_nodes]


def training(dataset: str, model: str, runs: int, compared: int) -> Measured:
    graph = jgnnmi.load(dataset)
    splits = splits_of(graph, 0.5, "random", runs)
    measured, weights = _cold_then_warm(lambda: train_targets(graph, model, splits), runs)
    accuracies = [
        accuracy(logits_of(graph, model, weights[run]), graph.labels, ~splits[run].members)
        for run in range(compared)
    ]
    return measured._replace(accuracy=float(np.mean(accuracies)))


def attacker(case: dict[str, Any], runs: int) -> Measured:
    known, scored, is_member = case["known"], case["scored"], case["is_member"]
    graph = jgnnmi.load("cora")
    outputs = Outputs(QueryGraph(graph.adjacency), case["logits"])
    knowledge = Knowledge(graph.features, graph.labels, [])
    cases = [Evidence(outputs, knowledge, known, is_member[known], (run,)) for run in range(runs)]
    measured, scores = _cold_then_warm(
        lambda: [s for _, s in stream(map(MLPAttack().job, cases))], runs
    )
    aucs = [roc_figures(each[scored], is_member[scored])["auc"] for each in scores]
    return measured._replace(accuracy=float(np.mean(aucs)))


def reproduction(cache: str, *flags: str) -> Measured:
    """The caller times this whole process, from before Python starts."""
    jax.config.update("jax_compilation_cache_dir", cache)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stdout(None):
        sys.argv[1:] = ["reproduce", "--datasets=cora", f"--out={out}", *flags]
        try:
            start()
        except SystemExit as stop:
            assert not stop.code
        return Measured(0, jgnnmi.load_results(out).summary["auc"].mean())


def private_training(dataset: str, model: str, repeats: int) -> Measured:
    warnings.simplefilter("ignore")  # that the graph is over the degree bound
    graph, config = jgnnmi.load(dataset), jgnnmi.TrainConfig(models=model, repeats=repeats)
    measured, results = _cold_then_warm(lambda: jgnnmi.train(graph, config), repeats)
    return measured._replace(accuracy=results.summary["test_acc"].item())


def _cold_then_warm(work: Callable[[], Any], runs: int) -> tuple[Measured, Any]:
    (cold, _), (warm, result) = timed(work), timed(work)
    return Measured(warm / runs, compiling=max(cold - warm, 0)), result
