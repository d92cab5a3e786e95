"""Trains a study's targets and queries them, as a stream that holds few of them at a time."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from jgnnmi.attacks.protocol import Outputs
from jgnnmi.data.graph import Graph
from jgnnmi.experiments.config import StudyConfig
from jgnnmi.experiments.declarations import for_graph, note_scaling, scaler_for
from jgnnmi.experiments.draws import Draw
from jgnnmi.experiments.planning import Notes, budget_of, check_fits, plan_variants
from jgnnmi.experiments.pools import Recipe
from jgnnmi.experiments.progress import Advance
from jgnnmi.methods.preparation import (
    Outcome,
    Request,
    Task,
    largest_sizes,
    membership_task,
    training_jobs,
)
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.privacy.budget import Sizes
from jgnnmi.privacy.guarantee import Guarantee
from jgnnmi.privacy.statement import headline
from jgnnmi.seeding import Identity, Randomness
from jgnnmi.splits.split import query_graph
from jgnnmi.training.sweeping import Job, stream


@dataclasses.dataclass(frozen=True, eq=False)
class Cell:
    """Targets that differ only in split and seed. Their sizes are the largest among the splits."""

    recipe: Recipe
    guarantee: Guarantee | None
    sizes: Sizes
    draws: list[Draw]

    @functools.cached_property
    def names(self) -> dict[str, Any]:
        return {
            "setting": self.recipe.setting,
            "train_fraction": self.recipe.sampling.fraction,
            "sampler": self.recipe.sampling.name,
            "model": str(self.recipe.model),
            "epsilon": headline(self.guarantee)["epsilon"],
        }

    def guarantee_after(self, edge_access: str) -> Guarantee | None:
        """What training and one query have cost together."""
        queries = int(edge_access != "no_graph")
        return self.guarantee and self.guarantee.after_queries(queries)


@dataclasses.dataclass(frozen=True)
class Target:
    """One model to train."""

    cell: Cell
    draw: Draw
    seed: int

    @property
    def names(self) -> dict[str, Any]:
        """The columns that tell this target from the others."""
        return {**self.cell.names, "split": self.draw.index, "seed": self.seed}

    @property
    def identity(self) -> Identity:
        return self.draw.sampling.seed, *self.names.values()


@dataclasses.dataclass(frozen=True, eq=False)
class Answer:
    """A target's outputs on one query graph, or None if it diverged."""

    target: Target
    edge_access: str
    outputs: Outputs | None


def plan_cells(
    graph: Graph, config: StudyConfig, drawn: list[list[Draw]], notes: Notes
) -> list[Cell]:
    cells = []
    for setting in config.setting:
        for draws in drawn:
            sizes = largest_sizes(membership_task(graph, draw.split, setting) for draw in draws)
            variants = plan_variants(config.models, config, graph.num_classes, sizes, notes)
            check_fits(graph, variants)
            for variant in variants:
                scaler = scaler_for(graph, config, variant)
                for guarantee in variant.guarantees:
                    budget = budget_of(config, guarantee.budget) if guarantee else None
                    recipe = Recipe(
                        draws[0].sampling, setting, variant.model, variant.method, budget, scaler
                    )
                    cells.append(Cell(recipe, for_graph(guarantee, graph, scaler), sizes, draws))
                note_scaling(graph, scaler, notes)
    for cell in cells:
        if cell.guarantee:
            notes.tell(
                "private targets keep their last epoch, and answer each query with fresh noise on "
                "every node; epsilon_spent is for training and that row's queries"
            )
            if bound := cell.guarantee.degree_bound:
                model = cell.recipe.model
                notes.tell(f"{model}: training and query graphs are cut to degree {bound}")
    return cells


def targets_of(cell: Cell, config: StudyConfig) -> list[Target]:
    return [Target(cell, draw, seed) for draw in cell.draws for seed in range(config.seeds)]


def answers(
    querier: Querier, config: StudyConfig, targets: Iterable[Target], on_trained: Advance
) -> Iterator[Answer]:
    def query_jobs(target: Target, outcome: Outcome) -> Iterator[Job[Any]]:
        on_trained()
        method, guarantee = target.cell.recipe.method, target.cell.guarantee
        model = TrainedModel(querier, method, outcome.weights, guarantee, target.identity)
        diverged = outcome.diverged  # which reads every weight
        for edge_access in config.edge_access:
            graph = query_graph(querier.graph, target.draw.split, edge_access)
            yield model.job((target, edge_access, model, graph, diverged), graph)

    trained = stream(
        job
        for cell, wanted in itertools.groupby(targets, lambda target: target.cell)
        for job in _training_jobs(querier.graph, config, cell, set(wanted))
    )
    queried = stream(job for result in trained for job in query_jobs(*result))
    for (target, edge_access, model, graph, diverged), padded in queried:
        logits = None if diverged else model.finite_logits(padded)
        outputs = None if logits is None else Outputs(graph, logits, model.ask)
        yield Answer(target, edge_access, outputs)


def _training_jobs(
    graph: Graph, config: StudyConfig, cell: Cell, wanted: set[Target]
) -> Iterator[Job[Target]]:
    def task(draw: Draw) -> Task:
        return membership_task(graph, draw.split, cell.recipe.setting, cell.recipe.scaler)

    requests = [
        Request(target, target.draw, cell.guarantee, Randomness.seeded(*target.identity))
        for target in targets_of(cell, config)
    ]
    method = cell.recipe.method
    return training_jobs(
        method, requests, task, cell.sizes, config.backend, config.chunk_size, only=wanted
    )
