"""The graphs and splits that our side draws, as plain arrays for the baseline."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

import jgnnmi
from benchmarks import ours
from jgnnmi.attacks.mlp import attacker_inputs
from jgnnmi.engine.draws import draw_cell
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.holdout import holdout_split
from jgnnmi.splits.split import Split
from jgnnmi.tasks import NodeClassification

Arrays = dict[str, Any]


def training(dataset: str, runs: int) -> tuple[Arrays, list[Arrays]]:
    graph = jgnnmi.load(dataset)
    splits = ours.splits_of(graph, 0.5, "random", runs)
    return _arrays(graph, graph.num_classes), [_members(graph, split) for split in splits]


def cells() -> list[Arrays]:
    graph = jgnnmi.load("cora")
    return [
        _members(graph, ours.splits_of(graph, fraction, sampler, 1)[0])
        for fraction in (0.1, 0.5)
        for sampler in ("random", "snowball")
    ]


@functools.cache
def attack_case() -> Arrays:
    graph = jgnnmi.load("cora")
    (draw,) = draw_cell(graph, jgnnmi.StudyConfig(splits=1), 0.5, "snowball")
    logits = ours.logits_of(graph, "gcn", ours.train_targets(graph, "gcn", [draw.split])[0])
    return {
        "logits": logits,
        "rows": attacker_inputs(logits, graph.labels),
        "is_member": draw.split.members,
        **dict(zip(("known", "scored"), draw.attack_splits[0], strict=True)),
    }


def holdout(dataset: str, model: str) -> Arrays:
    graph = jgnnmi.load(dataset)
    parts = holdout_split(seeded_rng(0, "holdout"), graph)
    calibrated = jgnnmi.calibrate(jgnnmi.CalibrateConfig(models=model), graph)
    return {
        **_arrays(graph, graph.num_classes),
        **dict(zip(("train", "validation", "test"), parts, strict=True)),
        "noise": calibrated.summary["noise_multiplier"].item(),
    }


def _members(graph: jgnnmi.Graph, split: Split) -> Arrays:
    task = NodeClassification(graph).restrict(split, "inductive")
    return _arrays(task, graph.num_classes) | {"is_member": split.members}


def _arrays(graph: Any, classes: int) -> Arrays:
    return {
        "features": scipy.sparse.csr_array(graph.features).toarray(),
        "edges": np.array(graph.adjacency.nonzero(), np.int64),
        "labels": graph.labels.astype(np.int64),
        "classes": classes,
    }
