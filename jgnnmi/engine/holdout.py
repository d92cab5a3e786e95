"""The grid on one 75/10/15 split, each cell trained several times."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from jgnnmi.data.graph import Graph, class_names, declared_classes, title
from jgnnmi.defences.noisy import NoisyTraining
from jgnnmi.defences.protocol import Defended, undefended
from jgnnmi.engine.grid import Cell, check_batch_size, for_graph, plan_cells
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.preflight import check_graph
from jgnnmi.engine.progress import progress_bars
from jgnnmi.engine.recording import Pieces
from jgnnmi.engine.targets import Target, trained
from jgnnmi.methods.preparation import largest_sizes, membership_task
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.privacy.guarantee import NODE, Guarantee
from jgnnmi.results.pieces import Piece
from jgnnmi.seeding import seeded_rng
from jgnnmi.splits.holdout import holdout_split, standard_split
from jgnnmi.splits.split import Split

_SETTING = "transductive"  # every training sees the whole graph


class Holdout:
    """`parts` are the masks of the training, validation and test nodes."""

    def __init__(self, graph: Graph, config: Any, repeats: int, release: bool = False) -> None:
        check_graph(graph, fewest_classes=1)
        self.graph, self.config, self.notes = graph, config, Notes()
        split_rng = np.random.default_rng() if release else seeded_rng(config.seed, "holdout")
        standard = getattr(config, "split", None) == "standard"
        self.parts = standard_split(graph) if standard else holdout_split(split_rng, graph)
        split = Split(self.parts[0], graph.edges[:0])
        sizes = largest_sizes([membership_task(graph, split, _SETTING)])
        # A release's shape must not show whether any node has the last class.
        self.classes = list((release and declared_classes(graph)) or class_names(graph))
        cells = plan_cells(
            config.models,
            config,
            len(self.classes),
            sizes,
            self.notes,
            defences=getattr(config, "defences", None),
        )
        check_batch_size(config, cells)
        cells = for_graph(cells, graph, config, self.notes, release)
        cells = list(map(_with_given_split, cells)) if standard else cells
        self.cells = [self._announced(cell, release) for cell in cells]
        self.targets = [
            Target(
                cell,
                split,
                _SETTING,
                (config.seed, *cell.identity, repeat),
                {**cell.names, "repeat": repeat},
                self.parts[1],
                unseeded=release and isinstance(cell.method, Defended),
            )
            for cell in self.cells
            for repeat in range(repeats)
        ]

    @property
    def guarantees(self) -> list[Guarantee]:
        return [cell.guarantee for cell in self.cells if cell.guarantee]

    def run(
        self, pieces: Pieces, progress: bool, measure: Callable[[Target, TrainedModel], Any]
    ) -> Iterator[tuple[Target, Any]]:
        """Each target with what `measure` gives for it, now or in an earlier try."""
        querier = Querier(self.graph, self.config.backend)

        def compute(missing: list[Target]) -> Iterator[tuple[Target, Piece]]:
            with progress_bars(progress) as new_bar:
                on_measured = new_bar(f"{title(self.graph)}: models", len(missing))
                for target, model in trained(
                    querier, self.targets, self.config.chunk_size, set(missing)
                ):
                    facts = measure(target, model)
                    on_measured()
                    yield target, Piece(facts)

        named = {repr(target.names): target for target in self.targets}
        return ((target, piece.facts) for target, piece in pieces.each(named, compute))

    def _announced(self, cell: Cell, release: bool) -> Cell:
        """A release's cell gets secret noise. Whatever stands against one is warned of."""
        notes, model, guarantee = self.notes, cell.model, cell.guarantee
        noisy = guarantee is not None and guarantee.budget < math.inf
        if release and not guarantee and isinstance(cell.method, Defended):
            notes.warn(f"{model}'s defence proves nothing, so it is not marked for_release")
        elif release and not noisy:
            notes.warn(f"{model} without noise is not private, and is not for release")
        if not release and any(
            isinstance(p, NoisyTraining) for p in undefended(cell.method)[1].parts
        ):
            notes.warn("whoever knows the seed can subtract noisy_training's noise; give release")
        if guarantee and release and noisy:
            guarantee = dataclasses.replace(guarantee, secret_noise=True)
            if self.config.delta is None and guarantee.delta:
                notes.warn("the default delta tells the graph's rough size; give a release its own")
        verdict = "is not for release" if release else "has no guarantee for the graph as given"
        for gap in guarantee.gaps if guarantee else ():
            notes.warn(f"{model} {verdict}. {gap.removesuffix('.')}")
        return dataclasses.replace(cell, guarantee=guarantee)


def _with_given_split(cell: Cell) -> Cell:
    if not (cell.guarantee and cell.guarantee.unit == NODE):
        return cell
    gap = (
        "The graph's own split may have been chosen by private labels; leave out --split=standard."
    )
    guarantee = dataclasses.replace(cell.guarantee, gaps=(*cell.guarantee.gaps, gap))
    return dataclasses.replace(cell, guarantee=guarantee)
