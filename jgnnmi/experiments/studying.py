"""The membership study: train a grid of targets, attack them, and tabulate."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jgnnmi._cpu.switch import with_configs_kernels
from jgnnmi.attacks.protocol import Knowledge
from jgnnmi.data.graph import Features, Graph, title
from jgnnmi.experiments.attacking import Subject, attacked, plan_trials, shadow_count
from jgnnmi.experiments.bounding import with_bounds
from jgnnmi.experiments.config import StudyConfig
from jgnnmi.experiments.declarations import attackers_features
from jgnnmi.experiments.draws import draw_cells
from jgnnmi.experiments.planning import (
    Notes,
    check_graph,
    guarantee_table,
    note_divergence,
    with_joint,
)
from jgnnmi.experiments.pools import Pool, pool_parent
from jgnnmi.experiments.progress import Advance, NewBar, progress_bars
from jgnnmi.experiments.recording import Pieces, digest_of, graph_flags, recorded
from jgnnmi.experiments.sampling import sampling_tables
from jgnnmi.experiments.tabulating import attack_tables, target_piece
from jgnnmi.experiments.targets import Answer, Cell, Target, answers, plan_cells, targets_of
from jgnnmi.methods.querying import Querier
from jgnnmi.options import Own
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import TARGET, Results


@with_configs_kernels
def study(
    graph: Graph,
    config: StudyConfig | None = None,
    *,
    splits: Sequence[Any] | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> Results:
    """Trains each target of the grid, attacks it on each query graph, and tabulates.

    Args:
        graph: The whole graph, from which members are drawn.
        config: The grid and the protocol.
        splits: Ready-made splits, each the members' ids or a Boolean mask. They replace the
            config's samplers, train fractions and number of splits.
        out: A folder for the results: new, empty, or this same run's, which is then resumed.
            Without it nothing is written.
        progress: Whether a terminal or notebook shows progress bars.

    Raises:
        InputError: Before any training, if the grid does not fit the graph or `out` is taken.
    """
    config = config or StudyConfig()
    grid = Grid(graph, config, splits)

    def work(pieces: Pieces) -> Results:
        with progress_bars(progress) as new_bar:
            return grid.run(new_bar, pieces, pool_parent(config, out))

    flags, inputs = dict(graph_flags(graph)), {}
    if splits is not None:
        flags["samplers"] = ""  # no flag gives these splits, and none may stand in for them
    if splits is not None or any(isinstance(name, Own) for name in config.samplers):
        inputs["the splits"] = digest_of(*(d.split.members for c in grid.drawn for d in c))
    own = any(isinstance(n, Own) for n in (*config.models, *config.samplers, *config.attacks))
    return recorded(out, "study", config, work, [graph], flags, inputs=inputs, own_code=own)


class Grid:
    """A study whose splits are drawn and found usable, and that has trained nothing yet."""

    def __init__(
        self, graph: Graph, config: StudyConfig, splits: Sequence[Any] | None = None
    ) -> None:
        check_graph(graph)
        self.graph, self.config, self.notes = graph, config, Notes()
        self.shadows = shadow_count(config.attacks, config.shadows)
        self.drawn = draw_cells(graph, config, splits, self.notes)
        firsts = (draws[0] for draws in self.drawn)
        self.trials = plan_trials(config.attacks, config, self.shadows > 0, firsts)
        self.cells = plan_cells(graph, config, self.drawn, self.notes)

    @functools.cached_property
    def _features(self) -> Features:
        return attackers_features(self.graph, self.config)

    def run(
        self, new_bar: NewBar, pieces: Pieces, pools: Path | None = None, with_risk: bool = True
    ) -> Results:
        graph, config = self.graph, self.config
        targets = {
            repr((graph.name, *target.identity)): target
            for cell in self.cells
            for target in targets_of(cell, config)
        }

        def compute(names: list[str]) -> Iterator[Piece]:
            on_trained = new_bar(f"{title(graph)}: targets", len(names))
            on_attacked = new_bar(f"{title(graph)}: attacks", len(names))
            for piece in self._pieces([targets[n] for n in names], on_trained, pools, with_risk):
                on_attacked()
                yield piece

        tables = attack_tables(graph, pieces.each(list(targets), compute), self.notes)
        note_divergence(graph, tables["runs"], self.notes)
        tables |= sampling_tables(self.drawn, config.setting, config.edge_access)
        guarantees = {(graph.name, *cell.names.values()): cell.guarantee for cell in self.cells}
        modules = guarantee_table(
            (
                {"dataset": graph.name, **cell.names, "edge_access": access},
                cell.guarantee_after(access),
            )
            for cell in self.cells
            for access in config.edge_access
        )
        queries = tables["runs"].groupby(list(TARGET))["queries"].max().to_dict()
        spent = [g.after_queries(queries[cell]) for cell, g in guarantees.items() if g]
        tables = with_joint(with_bounds(tables, guarantees) | modules, spent)
        return Results(tables, self.notes.texts())

    def _pieces(
        self, targets: list[Target], on_trained: Advance, pools: Path | None, with_risk: bool
    ) -> Iterator[Piece]:
        querier = Querier(self.graph, self.config.backend)
        answered = answers(querier, self.config, targets, on_trained)
        subjects = (
            subject
            for cell, group in itertools.groupby(answered, lambda answer: answer.target.cell)
            for subject in self._subjects(cell, group, querier, pools)
        )
        found = attacked(self.graph, subjects, self.trials, with_risk)
        for _ in targets:
            views = list(itertools.islice(found, len(self.config.edge_access)))
            yield target_piece(self.graph, views, self.notes, self.config.save_scores)

    def _subjects(
        self, cell: Cell, answered: Iterable[Answer], querier: Querier, pools: Path | None
    ) -> Iterator[Subject]:
        graph, config, recipe = self.graph, self.config, cell.recipe
        blinds = len(cell.draws) * any(trial.blind for trial in self.trials)
        shadow_pool, blind_pool = (
            Pool(recipe, purpose, size, querier, pools, config.chunk_size)
            for purpose, size in (("shadow", self.shadows), ("blind", blinds))
        )
        knowledge = {
            access: Knowledge(
                self._features,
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
