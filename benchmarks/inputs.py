"""The graphs and splits that our side draws, as plain arrays for the baseline."""

import functools
from typing import Any

import numpy as np
import scipy.sparse

import jgnnmi
from benchmarks import ours
from jgnnmi.attacks.mlp import attacker_inputs
from jgnnmi.engine.draws import Draw, draw_cell
from jgnnmi.seeds import seeded_rng
from jgnnmi.splits.holdout import holdout_split
from jgnnmi.splits.split import EDGE_ACCESS, Split, query_graph
from jgnnmi.tasks import NodeClassification

Arrays = dict[str, Any]


def training(dataset: str, runs: int) -> tuple[Arrays, list[Arrays]]:
    graph = jgnnmi.load(dataset)
    splits = ours.splits_of(graph, 0.5, "random", runs)
    return _arrays(graph, graph.num_classes), [_members(graph, split) for split in splits]


@functools.cache
def cells() -> tuple[Arrays, list[list[Arrays]]]:
    """Cora, and each cell's splits as `reproduce` draws them."""
    graph, config = jgnnmi.load("cora"), jgnnmi.StudyConfig()

    def drawn(draw: Draw) -> Arrays:
        queries = {name: query_graph(graph, draw.split, name).adjacency for name in EDGE_ACCESS}
        return _members(graph, draw.split) | {
            "queries": queries,
            "attack_splits": draw.attack_splits,
        }

    return _arrays(graph, graph.num_classes), [
        list(map(drawn, draw_cell(graph, config, fraction, sampler)))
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
        "features": scipy.sparse.csr_array(graph.features),
        "adjacency": graph.adjacency,
        "edges": np.array(graph.adjacency.nonzero(), np.int64),
        "labels": graph.labels.astype(np.int64),
        "classes": classes,
    }
