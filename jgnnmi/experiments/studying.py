"""The membership study: train a grid of targets, attack them, and tabulate."""

import itertools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from jgnnmi.attacks.protocol import Knowledge
from jgnnmi.data.graph import Graph, title
from jgnnmi.experiments.attacking import Subject, attack_tables, plan_trials, shadow_count
from jgnnmi.experiments.config import StudyConfig
from jgnnmi.experiments.draws import draw_cell, shortfall_note
from jgnnmi.experiments.planning import Notes, check_graph, guarantee_table, note_divergence
from jgnnmi.experiments.pools import Pool, pool_parent
from jgnnmi.experiments.progress import NewBar, progress_bars
from jgnnmi.experiments.recording import graph_flags, recorded
from jgnnmi.experiments.targets import Answer, Cell, answers, plan_cells
from jgnnmi.methods.querying import Querier
from jgnnmi.results.tables import Results


def study(
    graph: Graph,
    config: StudyConfig | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains each target of the grid, attacks it on each query graph, and tabulates.

    Args:
        graph: The whole graph, from which members are drawn.
        config: The grid and the protocol.
        out: A new or empty folder for the results. Without it nothing is written.
        progress: Whether a terminal or notebook shows progress bars.

    Raises:
        InputError: Before any training, if the grid does not fit the graph or `out` is taken.
    """
    config = config or StudyConfig()
    grid = Grid(graph, config)
    with recorded(out, "study", config, [graph], graph_flags(graph)) as record:
        with progress_bars(progress) as new_bar:
            results = grid.run(new_bar, pool_parent(config, out))
        return record(results)


class Grid:
    """A study whose splits are drawn and found usable, and that has trained nothing yet."""

    def __init__(self, graph: Graph, config: StudyConfig) -> None:
        check_graph(graph)
        self.graph, self.config, self.notes = graph, config, Notes()
        self.shadows = shadow_count(config.attacks, config.shadows)
        self.trials = plan_trials(config.attacks, config, with_added=self.shadows > 0)
        drawn = [
            draw_cell(graph, config, fraction, sampler)
            for fraction in config.train_fractions
            for sampler in config.samplers
        ]
        self.cells = plan_cells(graph, config, drawn, self.notes)
        for draws in drawn:
            if note := shortfall_note(draws):
                self.notes.warn(note)

    def run(self, new_bar: NewBar, pools: Path | None = None, with_risk: bool = True) -> Results:
        config, querier = self.config, Querier(self.graph, self.config.backend)
        targets = len(self.cells) * config.splits * config.seeds
        on_trained = new_bar(f"{title(self.graph)}: targets", targets)
        on_attacked = new_bar(f"{title(self.graph)}: attacks", targets * len(config.edge_access))
        answered = answers(querier, config, self.cells, on_trained)
        subjects = (
            subject
            for cell, group in itertools.groupby(answered, lambda answer: answer.target.cell)
            for subject in self._subjects(cell, group, querier, pools)
        )
        tables = attack_tables(self.graph, subjects, self.trials, on_attacked, with_risk)
        note_divergence(self.graph, tables["runs"], self.notes)
        guarantees = guarantee_table(
            (
                {"dataset": self.graph.name, **cell.names, "edge_access": access},
                cell.guarantee_after(access),
            )
            for cell in self.cells
            for access in config.edge_access
        )
        return Results(tables | guarantees, self.notes.texts())

    def _subjects(
        self, cell: Cell, answered: Iterable[Answer], querier: Querier, pools: Path | None
    ) -> Iterator[Subject]:
        graph, config, recipe = self.graph, self.config, cell.recipe
        blinds = config.splits * any(trial.blind for trial in self.trials)
        shadow_pool, blind_pool = (
            Pool(recipe, purpose, size, querier, pools, config.chunk_size)
            for purpose, size in (("shadow", self.shadows), ("blind", blinds))
        )
        knowledge = {
            access: Knowledge(
                graph.features,
                graph.labels,
                shadow_pool.shadows(access, self.notes),
                lambda: recipe.sampling.prior,
                recipe.method.reach,
                (*recipe.identity("attacker", 0), access),
            )
            for access in config.edge_access
        }
        for answer in answered:
            target, access, draw = answer.target, answer.edge_access, answer.target.draw
            yield Subject(
                {**target.names, "edge_access": access},
                draw,
                cell.guarantee,
                knowledge[access],
                answer.outputs,
                blind_pool.outputs(draw.index, draw.split, access) if blinds else None,
                (*target.identity, access),
            )
