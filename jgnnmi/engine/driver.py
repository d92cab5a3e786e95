"""The one driver: it gets each target's model, measures it, saves the progress, and tabulates."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import pandas as pd

from jgnnmi.data.graph import title
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.columns import with_setting_columns
from jgnnmi.engine.gates import gate_table
from jgnnmi.engine.notes import Notes, note_failures
from jgnnmi.engine.progress import NewBar
from jgnnmi.engine.results_folder import Pieces
from jgnnmi.engine.targets import Target, Trainer
from jgnnmi.methods.trained_model import TrainedModel
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import Results
from jgnnmi.tasks.registry import task_facts


class Measurement(Protocol):
    """What a command finds out about each target: its members, its edges, or its accuracy."""

    def measure(
        self, models: Iterable[tuple[Target, Any]], new_bar: NewBar
    ) -> Iterator[tuple[Target, Piece]]:
        """Yields all that is kept of each target. A supplied target comes with no model."""

    def tables(self, pieces: Iterable[tuple[Target, Piece]]) -> dict[str, pd.DataFrame]:
        """`summary`, `runs` and any other tables, from every target's piece."""


@dataclasses.dataclass(frozen=True)
class Plan:
    """All that a command will do. Its inputs are checked, and nothing is trained yet.

    Attributes:
        cells: Those that the tables name.
        limits: The gates: the highest value that is allowed, by the name of a figure.
        ablations: Whether GAP's ablations are columns even where they do not vary.
    """

    trainer: Trainer
    cells: Sequence[Cell]
    targets: Sequence[Target]
    measurement: Measurement
    notes: Notes
    limits: Mapping[str, float] = dataclasses.field(default_factory=dict)
    ablations: bool = False


def run(
    plan: Plan,
    pieces: Pieces,
    new_bar: NewBar,
    on_trained: Callable[[Target, TrainedModel], None] = lambda *_: None,
) -> Results:
    """Carries out a plan. Targets that `pieces` has from an earlier try are not done again."""
    graph, notes = plan.trainer.task.graph, plan.notes

    def models(missing: list[Target]) -> Iterator[tuple[Target, TrainedModel | None]]:
        wanted = set(missing)
        for supplied, targets in itertools.groupby(plan.targets, lambda t: bool(t.supplied)):
            if supplied:
                yield from ((target, None) for target in targets if target in wanted)
                continue
            for target, model in plan.trainer.trained(targets, wanted):
                on_trained(target, model)
                yield target, model

    def measured(missing: list[Target]) -> Iterator[tuple[Target, Piece]]:
        advance = new_bar(f"{title(graph)}: targets", len(missing))
        for target, piece in plan.measurement.measure(models(missing), new_bar):
            advance()
            # A resumed run must keep every doubt, or a gate could pass without it.
            yield target, Piece(piece.facts | {"notes": notes.saved()}, piece.arrays)

    def every_piece() -> Iterator[tuple[Target, Piece]]:
        named = {repr((graph.name, *target.names.values())): target for target in plan.targets}
        for target, piece in pieces.each(named, measured):
            notes.restore(piece.facts.pop("notes"))
            yield target, piece

    # Nothing has run yet. Reading the pieces is what trains and measures each target in turn.
    tables = plan.measurement.tables(every_piece())
    note_failures(graph, tables["runs"], tables["summary"], notes)
    tables = with_setting_columns(tables, plan.cells, plan.ablations) | notes.tables()
    if facts := task_facts(plan.trainer.task):
        tables["task"] = pd.DataFrame([facts])
    return Results(tables | gate_table(tables, plan.limits), notes.texts())
