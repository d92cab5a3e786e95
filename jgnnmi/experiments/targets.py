"""Trains a study's targets and queries them, as a stream that holds few of them at a time."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import numpy as np

from jgnnmi.data.graph import Graph
from jgnnmi.experiments.config import Hyperparameters, StudyConfig
from jgnnmi.experiments.draws import Draw
from jgnnmi.experiments.progress import Advance
from jgnnmi.methods.protocol import Fitted, Method, membership_task
from jgnnmi.methods.registry import build_method
from jgnnmi.nn.graphs import pad_edges, pad_features, resolve_backend, shared_layout
from jgnnmi.seeding import Identity, seeded_rng
from jgnnmi.splits.split import query_adjacency
from jgnnmi.training.sweeping import Job, even_chunk_size, stream


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """One model to train."""

    setting: str
    model: str
    method: Method
    draw: Draw
    seed: int

    @property
    def names(self) -> dict[str, Any]:
        """The columns that tell this target from the others."""
        return {
            "setting": self.setting,
            "train_fraction": self.draw.train_fraction,
            "sampler": self.draw.sampler,
            "model": self.model,
            "epsilon": math.inf,
            "split": self.draw.index,
            "seed": self.seed,
        }

    def identity(self, root_seed: int) -> Identity:
        return root_seed, *self.names.values()


@dataclasses.dataclass(frozen=True, eq=False)
class Answer:
    """A target's logits on one query graph, or None if it diverged."""

    target: Target
    edge_access: str
    logits: np.ndarray | None


def target_cells(graph: Graph, config: StudyConfig, drawn: list[list[Draw]]) -> list[list[Target]]:
    """The grid's targets, in groups that differ only in split and seed."""
    methods = {
        model: build_method(model, graph.num_classes, config.given(Hyperparameters))
        for model in config.models
    }
    return [
        [
            Target(setting, model, method, draw, seed)
            for draw in draws
            for seed in range(config.seeds)
        ]
        for setting in config.setting
        for draws in drawn
        for model, method in methods.items()
    ]


def answers(
    graph: Graph, config: StudyConfig, cells: Iterable[list[Target]], on_trained: Advance
) -> Iterator[Answer]:
    layout = shared_layout([(graph.features, graph.adjacency)], config.backend)
    features = jax.device_put(pad_features(graph.features, layout))

    def query_jobs(target: Target, fitted: Fitted) -> Iterator[Job[tuple[Target, str, bool]]]:
        on_trained()
        for edge_access in config.edge_access:
            edges = pad_edges(query_adjacency(graph, target.draw.split, edge_access), layout)
            tag = (target, edge_access, bool(fitted.diverged))
            yield Job(tag, _Query(target.method), (fitted.weights, edges), (features,))

    trained = stream(job for cell in cells for job in _training_jobs(graph, config, cell))
    queried = stream(job for result in trained for job in query_jobs(*result))
    for (target, edge_access, diverged), padded in queried:
        logits = padded[: graph.num_nodes]
        sound = not diverged and np.isfinite(logits).all()
        yield Answer(target, edge_access, logits if sound else None)


@dataclasses.dataclass(frozen=True)
class _Query:
    method: Method

    def __call__(self, inputs: Any, features: Any) -> jax.Array:
        weights, edges = inputs
        return self.method.predict(weights, edges._replace(nodes=features))


def _training_jobs(graph: Graph, config: StudyConfig, cell: list[Target]) -> Iterator[Job[Target]]:
    """Shapes and chunks come from this cell alone, so no other cell can change its rounding."""
    method, setting = cell[0].method, cell[0].setting
    task = functools.lru_cache(1)(lambda draw: membership_task(graph, draw.split, setting))
    plan = method.plan((task(target.draw) for target in cell), config.backend)
    vmapped = resolve_backend(config.backend) == "jraph"
    chunk_size = min(len(cell), config.chunk_size or (even_chunk_size(len(cell)) if vmapped else 1))
    for target in cell:
        rng = seeded_rng(*target.identity(config.seed), "training")
        yield Job(target, method.fit, method.prepare(plan, rng, task(target.draw)), (), chunk_size)
