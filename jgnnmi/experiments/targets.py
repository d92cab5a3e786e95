"""Trains a study's targets and queries them, as a stream that holds few of them at a time."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jgnnmi.data.graph import Graph
from jgnnmi.experiments.config import StudyConfig
from jgnnmi.experiments.draws import Draw
from jgnnmi.experiments.planning import Notes, plan_variants
from jgnnmi.experiments.progress import Advance
from jgnnmi.methods.preparation import (
    Outcome,
    Querier,
    Request,
    Task,
    largest_sizes,
    membership_task,
    training_jobs,
)
from jgnnmi.methods.protocol import Method
from jgnnmi.privacy.guarantee import Guarantee, Sizes
from jgnnmi.privacy.statement import headline
from jgnnmi.seeding import Identity, Randomness, seeded_rng
from jgnnmi.splits.split import query_adjacency
from jgnnmi.training.sweeping import Job, stream


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """Targets that differ only in split and seed. Their sizes are the largest among the splits."""

    setting: str
    model: str
    method: Method
    guarantee: Guarantee | None
    sizes: Sizes
    draws: list[Draw]

    @functools.cached_property
    def names(self) -> dict[str, Any]:
        return {
            "setting": self.setting,
            "train_fraction": self.draws[0].train_fraction,
            "sampler": self.draws[0].sampler,
            "model": self.model,
            "epsilon": headline(self.guarantee)["epsilon"],
        }

    def guarantee_after(self, edge_access: str) -> Guarantee | None:
        """What training and the one query that a row's attack sees have cost together."""
        queries = int(edge_access != "no_graph")
        return self.guarantee and self.guarantee.after_training_and(queries)


@dataclasses.dataclass(frozen=True, eq=False)
class Target:
    """One model to train."""

    cell: Cell
    draw: Draw
    seed: int

    @property
    def names(self) -> dict[str, Any]:
        """The columns that tell this target from the others."""
        return {**self.cell.names, "split": self.draw.index, "seed": self.seed}

    def identity(self, root_seed: int) -> Identity:
        return root_seed, *self.names.values()


@dataclasses.dataclass(frozen=True, eq=False)
class Answer:
    """A target's logits on one query graph, or None if it diverged."""

    target: Target
    edge_access: str
    logits: np.ndarray | None


def plan_cells(
    graph: Graph, config: StudyConfig, drawn: list[list[Draw]], notes: Notes
) -> list[Cell]:
    cells = []
    for setting in config.setting:
        for draws in drawn:
            sizes = largest_sizes(membership_task(graph, draw.split, setting) for draw in draws)
            cells += [
                Cell(setting, variant.model, variant.method, guarantee, sizes, draws)
                for variant in plan_variants(config.models, config, graph.num_classes, sizes, notes)
                for guarantee in variant.guarantees
            ]
    for cell in cells:
        if cell.guarantee:
            notes.tell(
                "private targets keep their last epoch, and answer each query with fresh noise on "
                "every node; epsilon_spent is for training and that row's query"
            )
            if bound := cell.guarantee.max_degree:
                notes.tell(f"{cell.model}: training and query graphs are cut to degree {bound}")
    return cells


def answers(
    graph: Graph, config: StudyConfig, cells: Iterable[Cell], on_trained: Advance
) -> Iterator[Answer]:
    querier = Querier(graph, config.backend)

    def query_jobs(target: Target, outcome: Outcome) -> Iterator[Job[tuple[Target, str, bool]]]:
        on_trained()
        for edge_access in config.edge_access:
            # Never the training's cache, whose rows would mark the members.
            yield querier.job(
                (target, edge_access, bool(outcome.diverged)),
                target.cell.method,
                outcome.weights,
                target.cell.guarantee,
                query_adjacency(graph, target.draw.split, edge_access),
                seeded_rng(*target.identity(config.seed), "query", edge_access),
            )

    trained = stream(job for cell in cells for job in _training_jobs(graph, config, cell))
    queried = stream(job for result in trained for job in query_jobs(*result))
    for (target, edge_access, diverged), padded in queried:
        logits = padded[: graph.num_nodes]
        sound = not diverged and np.isfinite(logits).all()
        yield Answer(target, edge_access, logits if sound else None)


def _training_jobs(graph: Graph, config: StudyConfig, cell: Cell) -> Iterator[Job[Target]]:
    def task(draw: Draw) -> Task:
        return membership_task(graph, draw.split, cell.setting)

    targets = [Target(cell, draw, seed) for draw in cell.draws for seed in range(config.seeds)]
    requests = [
        Request(
            target, target.draw, cell.guarantee, Randomness.seeded(*target.identity(config.seed))
        )
        for target in targets
    ]
    return training_jobs(cell.method, requests, task, cell.sizes, config.backend, config.chunk_size)
