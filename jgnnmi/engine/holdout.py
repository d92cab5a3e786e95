"""The grid on one split, each cell trained several times."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from jgnnmi.data.graph import UNLABELLED, Graph, class_names, declared_classes, title
from jgnnmi.engine.draws import sampling_of
from jgnnmi.engine.grid import Cell, check_batch_size, for_graph, plan_cells
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.preflight import check_graph, check_release
from jgnnmi.engine.progress import progress_bars
from jgnnmi.engine.recording import Pieces
from jgnnmi.engine.targets import Target, trained
from jgnnmi.errors import InputError
from jgnnmi.methods.preparation import largest_sizes, membership_task
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.privacy.budget import BALANCED, RELEASE_DELTA
from jgnnmi.privacy.guarantee import NODE, UNITS, Guarantee
from jgnnmi.results.pieces import Piece
from jgnnmi.seeding import Identity, seeded_rng
from jgnnmi.splits.holdout import holdout_split, standard_split
from jgnnmi.splits.samplers import member_budget
from jgnnmi.splits.split import Split

# Any of these options has the models trained as a study's targets. The others are then these.
STUDY_OPTIONS = {"setting": "inductive", "train_fractions": 0.5, "samplers": "random"}


class _Design(NamedTuple):
    """Who is trained on, and how.

    Attributes:
        parts: The masks of the training, validation and test nodes.
        identity: Gives a cell's repeat its seed.
        gaps: By a guarantee's unit, why this split is outside it.
    """

    split: Split
    setting: str
    parts: list[np.ndarray]
    identity: Callable[[Cell, int], Identity]
    gaps: dict[str, str]


class Holdout:
    """`parts` are the masks of the training, validation and test nodes."""

    def __init__(self, graph: Graph, config: Any, repeats: int, release: bool = False) -> None:
        check_graph(graph, fewest_classes=1)
        if release and config.delta is None:
            config = dataclasses.replace(config, delta=RELEASE_DELTA)
        self.graph, self.config, self.notes = graph, config, Notes()
        as_study = any(getattr(config, name, None) for name in STUDY_OPTIONS)
        design = (_study_design if as_study else _holdout_design)(graph, config, release)
        self.parts = design.parts
        sizes = largest_sizes([membership_task(graph, design.split, design.setting)])
        # A release's shape must not show whether any node has the last class.
        self.classes = list((release and declared_classes(graph)) or class_names(graph))
        cells = plan_cells(
            config.models,
            config,
            len(self.classes),
            sizes,
            self.notes,
            defaults={"degree_rule": BALANCED} if release else None,
            defences=getattr(config, "defences", None),
        )
        check_batch_size(config, cells)
        cells = for_graph(cells, graph, config, self.notes, release)
        checked = self._for_release if release else self._for_experiment
        self.cells = [checked(_with_gap(cell, design.gaps)) for cell in cells]
        validation = self.parts[1] if self.parts[1].any() else None
        self.targets = [
            Target(
                cell,
                design.split,
                design.setting,
                design.identity(cell, repeat),
                {**cell.names, "repeat": repeat},
                validation,
            )
            for cell in self.cells
            for repeat in range(repeats)
        ]
        if release:
            self.targets = [target.unseeded() for target in self.targets]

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

    def _for_release(self, cell: Cell) -> Cell:
        if cell.guarantee is None:
            self.notes.warn(f"{cell.model} has no guarantee, so it is not marked for_release")
            return cell
        # An inductive training sees a part of the graph, and its model will answer all of it.
        whole = {"nodes": self.graph.num_nodes, "directed_edges": self.graph.adjacency.nnz}
        check_release(cell.model, cell.guarantee, dataclasses.replace(cell.sizes, **whole))
        secret = dataclasses.replace(cell.guarantee, secret_noise=True)
        return dataclasses.replace(cell, guarantee=secret)

    def _for_experiment(self, cell: Cell) -> Cell:
        for gap in cell.guarantee.gaps if cell.guarantee else ():
            self.notes.warn(
                f"{cell.model} has no guarantee for the graph as given. {gap.removesuffix('.')}"
            )
        return cell


def _holdout_design(graph: Graph, config: Any, release: bool) -> _Design:
    """75/10/15, or the graph's own split. Every training sees the whole graph."""
    gaps = {}
    if getattr(config, "split", None) == "standard":
        parts = standard_split(graph)
        gaps[NODE] = (
            "The graph's own split may have been chosen by private labels; leave out "
            "--split=standard."
        )
    else:
        rng = np.random.default_rng() if release else seeded_rng(config.seed, "holdout")
        parts = holdout_split(rng, graph)

    def identity(cell: Cell, repeat: int) -> Identity:
        return config.seed, *cell.identity, repeat

    return _Design(Split(parts[0], graph.edges[:0]), "transductive", parts, identity, gaps)


def _study_design(graph: Graph, config: Any, release: bool) -> _Design:
    """Outside a release, the split and the seeds are those of a study's first split."""
    (setting,), (fraction,), (sampler,) = (
        getattr(config, name) or [usual] for name, usual in STUDY_OPTIONS.items()
    )
    budget = member_budget(fraction, graph.num_nodes)
    sampling = sampling_of(graph, config, sampler, fraction, budget)
    split = sampling.split_from(np.random.default_rng() if release else sampling.rng("split", 0))
    parts = [split.members, np.zeros_like(split.members), ~split.members]
    for name, part in (("member", split.members), ("non-member", ~split.members)):
        if (graph.labels[part] == UNLABELLED).all():
            raise InputError(f"a train fraction of {fraction} leaves no labelled {name}")
    gap = f"The sampler {sampling.name} may read private data; give --samplers=random."

    def identity(cell: Cell, repeat: int) -> Identity:
        names = cell.model, cell.names["epsilon"]
        return config.seed, setting, fraction, sampling.name, *names, 0, repeat

    gaps = {} if sampling.sampler.uniform else dict.fromkeys(UNITS, gap)
    return _Design(split, setting, parts, identity, gaps)


def _with_gap(cell: Cell, gaps: dict[str, str]) -> Cell:
    if cell.guarantee is None or cell.guarantee.unit not in gaps:
        return cell
    own = (*cell.guarantee.gaps, gaps[cell.guarantee.unit])
    return dataclasses.replace(cell, guarantee=dataclasses.replace(cell.guarantee, gaps=own))
