"""The other tasks: each built-in model beside PyTorch Geometric's, and the attacks' figures."""

import concurrent.futures
import multiprocessing
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import jgnnmi
from benchmarks.measuring import chosen_rows, function_of, timed
from jgnnmi.commands.study import plan_study
from jgnnmi.engine.targets import answer
from jgnnmi.tasks.registry import as_task

_TARGETS = 10
_MODELS = {
    "cora": ("gcn", "sage", "gat"),
    "ml-latest-small": ("lightgcn",),
    "NCI1": ("gin", "gcn", "sage", "gat"),
    "german": ("gcn", "sage", "gat"),
}
_GUIDED_SHADOWS = {"cora": 128, "ml-latest-small": 32, "NCI1": 32}


def task_of(dataset: str) -> Any:
    if dataset != "german":
        return as_task(jgnnmi.load(dataset), "link_prediction" if dataset == "cora" else None)
    folder = Path(os.environ["JGNNMI_DATA_DIR"], "german")
    config = jgnnmi.TableConfig(row_ids=0, label_column="LoanAmount", numeric_labels=True)
    graph = jgnnmi.load_tables(folder / "german_edges.txt", folder / "german.csv", config=config)
    features = jgnnmi.nn.to_jraph(graph).nodes
    scaled = (features - features.mean(axis=0)) / np.maximum(features.std(axis=0), 1e-9)
    plain = jgnnmi.Graph(features=scaled, labels=graph.labels, edges=graph.edges, name=dataset)
    return jgnnmi.tasks.NodeRegression(plain, graph.values)


def beside_pyg(dataset: str, model: str) -> str:
    """Both train on the same splits and both cores. Ours is timed cold, and again compiled."""
    task = task_of(dataset)
    config = jgnnmi.StudyConfig(
        models=model, samplers="random", splits=_TARGETS, attacks="loss", feature_scaling="off"
    )
    plan, access = plan_study(task, config), task.usual_query
    cold, _ = timed(lambda: list(plan.trainer.trained(plan.targets)))
    warm, trained = timed(lambda: list(plan.trainer.trained(plan.targets)))
    splits = [target.split for target, _ in trained]
    ours = [answer(own, task.query(target.split, access)).logits for target, own in trained]

    graph = task.graph
    nodes = getattr(graph, "union", graph)
    data = {"x": np.asarray(jgnnmi.nn.to_jraph(nodes).nodes), "edges": nodes.edges}
    data |= {"y": getattr(task, "labels", None), "sizes": getattr(graph, "sizes", None)}
    data |= {"users": getattr(graph, "users", 0)}
    runs = [(task.name, model, data, split.members, at) for at, split in enumerate(splits)]
    spawn, cores = multiprocessing.get_context("spawn"), len(os.sched_getaffinity(0))
    with concurrent.futures.ProcessPoolExecutor(cores, spawn) as pool:
        seconds, theirs = zip(*pool.map(_in_torch, runs), strict=True)
    pyg = sum(seconds) / cores

    own, other = (
        np.array(
            [task.utility(z, ~split.members) for z, split in zip(outputs, splits, strict=True)]
        )
        for outputs in (ours, theirs)
    )
    error = np.std(own - other, ddof=1) / np.sqrt(_TARGETS)
    return (
        f"| {dataset}, {model} | {own.mean():.3f} | {other.mean():.3f} | {error:.3f} "
        f"| {warm / _TARGETS:.2f} | {pyg / _TARGETS:.2f} | {pyg / warm:.1f} | {pyg / cold:.1f} |"
    )


def _in_torch(run: tuple[Any, ...]) -> Any:
    return function_of(f"torch_tasks.{run[0]}")(*run[1:])


def attacks(dataset: str) -> None:
    task, usual = task_of(dataset), {"samplers": "random", "splits": _TARGETS, "attack_splits": 1}
    usual["models"] = _MODELS[dataset][0]
    studies = [{"attacks": "loss,lira,base,learned,blind"}]
    if dataset in _GUIDED_SHADOWS:
        studies.append({"attacks": "guided", "shadows": _GUIDED_SHADOWS[dataset]})
    for own in studies:
        if dataset != "cora" or "shadows" in own:
            own["edge_access"] = task.usual_query
        summary = jgnnmi.study(task, jgnnmi.StudyConfig(**usual | own), progress=False).summary
        names = (
            "dataset edge_access attack blind_of shadows utility auc auc_low auc_high tpr_at_1pct"
        )
        print(summary[names.split()].round(3).to_string(index=False), flush=True)


def main(wanted: Callable[[str], bool]) -> None:
    rows = [(d, m) for d, models in _MODELS.items() for m in models if wanted(f"speed {d} {m}")]
    if rows:
        print(
            "| Model | Utility | PyG's | Error | Seconds | PyG's | Times faster | With compiling |"
        )
        print("| --- " * 8 + "|")
    for row in rows:
        print(beside_pyg(*row), flush=True)
    for dataset in _MODELS:
        if wanted(f"attacks {dataset}"):
            attacks(dataset)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(chosen_rows(__doc__)[0])
