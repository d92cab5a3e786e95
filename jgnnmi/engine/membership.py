"""A study's way through: splits, cells, targets, their outputs, the attacks, and the tables."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jgnnmi.attacks.protocol import Knowledge
from jgnnmi.attacks.registry import ATTACKS
from jgnnmi.data.graph import Features, Graph, title
from jgnnmi.defences.protocol import undefended
from jgnnmi.engine import strongest
from jgnnmi.engine.attack_choice import AttackChoice
from jgnnmi.engine.attacking import View, attacked, plan_trials, pool_size, shadow_count
from jgnnmi.engine.bounding import with_bounds
from jgnnmi.engine.columns import guarantee_table, with_joint, with_setting_columns
from jgnnmi.engine.draws import Draw, draw_splits
from jgnnmi.engine.gates import gate_table, limits_of
from jgnnmi.engine.grid import Cell, for_graph, plan_cells
from jgnnmi.engine.notes import Notes, note_divergence
from jgnnmi.engine.planting import Planted
from jgnnmi.engine.pools import Pools
from jgnnmi.engine.preflight import check_graph
from jgnnmi.engine.progress import Advance, NewBar, lazy_bar
from jgnnmi.engine.recording import Pieces
from jgnnmi.engine.scaling import attackers_features
from jgnnmi.engine.scoring import Keeping, target_piece
from jgnnmi.engine.split_tables import sampling_tables
from jgnnmi.engine.tabulating import attack_tables
from jgnnmi.engine.targets import Target, answered, trained
from jgnnmi.methods.preparation import largest_sizes, membership_task
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.privacy.guarantee import uncached
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import TARGET, Results
from jgnnmi.splits.split import Split, query_graph


class Study:
    """Its splits are drawn and found usable, and it has trained nothing yet."""

    def __init__(
        self,
        graph: Graph,
        config: Any,
        splits: Sequence[Any] | None = None,
        *,
        canaries: Planted | None = None,
        with_added: bool = True,
    ) -> None:
        check_graph(graph)
        self.graph, self.config, self.notes = graph, config, Notes()
        self._scored = canaries.ordinary if canaries else graph
        self._canaries = canaries.nodes if canaries else {}
        self.drawn = draw_splits(self._scored, config, splits, self.notes)
        self.targets = {
            self._target(cell, setting, draw, seed): draw
            for setting, draws in itertools.product(config.setting, self.drawn)
            for cell in self._cells(setting, draws)
            for draw, seed in itertools.product(draws, range(config.seeds))
        }
        defences = [
            undefended(cell.method)[1] for cell in dict.fromkeys(t.cell for t in self.targets)
        ]
        choice = AttackChoice(self._lacks, trains_shadows=True, defences=defences)
        attacks = choice.chosen(config.attacks, ["mlp"], gated=bool(limits_of(config)))
        self.shadows = shadow_count(attacks, config.shadows)
        self.with_strongest = strongest.is_wanted(config.attacks or ())
        firsts = (draws[0] for draws in self.drawn)
        self.trials = plan_trials(attacks, config, with_added and self.shadows > 0, firsts)
        choice.note_untried(self.trials, "inductive" in config.setting, self.notes)

    def _lacks(self, attack: str) -> str:
        fewest = ATTACKS[attack].fewest_shadows
        return f"{fewest} shadows" if (self.config.shadows or fewest) < fewest else ""

    def run(
        self,
        new_bar: NewBar,
        pieces: Pieces,
        pools: Path | None = None,
        with_risk: bool = True,
        keep: Callable[[Target, TrainedModel], None] = lambda *_: None,
    ) -> Results:
        """`keep` gets each target as it is trained."""
        graph, config, querier = self.graph, self.config, Querier(self.graph, self.config.backend)

        # One split has no spread between splits, so a gate takes its interval over the nodes.
        lone = len(self.drawn[0]) == 1
        halves, errors = lone and self.with_strongest, lone and bool(limits_of(config))
        keeping = Keeping(config.save_scores, with_risk, halves, errors, self._canaries)

        def compute(missing: list[Target]) -> Iterator[tuple[Target, Piece]]:
            on_trained = new_bar(f"{title(graph)}: targets", len(missing))
            on_attacked = new_bar(f"{title(graph)}: attacks", len(missing))

            def question(target: Target, model: TrainedModel) -> Any:
                on_trained()
                keep(target, model)
                return (
                    target,
                    model,
                    {a: query_graph(graph, target.split, a) for a in config.edge_access},
                )

            models = trained(querier, self.targets, config.chunk_size, set(missing))
            outputs = answered(itertools.starmap(question, models))
            on_shadow = lazy_bar(new_bar, f"{title(graph)}: shadows for single targets")
            viewed = self._views(outputs, querier, pools, on_shadow)
            for target, views in attacked(viewed, self.trials):
                on_attacked()
                yield target, target_piece(self._scored, views, self.trials, self.notes, keeping)

        named = {repr((graph.name, *target.names.values())): target for target in self.targets}
        return self._results(piece for _, piece in pieces.each(named, compute))

    def _cells(self, setting: str, draws: list[Draw]) -> list[Cell]:
        graph, config, notes = self.graph, self.config, self.notes
        sizes = largest_sizes(membership_task(graph, draw.split, setting) for draw in draws)
        cells = plan_cells(
            config.models, config, graph.num_classes, sizes, notes, defences=config.defences
        )
        cells = for_graph(cells, graph, config, notes)
        for cell in cells:
            if cell.guarantee:
                notes.tell(
                    "private targets keep their last epoch, and answer each query with fresh noise "
                    "on every node; epsilon_spent is for training and that row's queries"
                )
                if bound := cell.guarantee.degree_bound:
                    notes.tell(f"{cell.model}: training and query graphs are cut to degree {bound}")
        return cells

    def _target(self, cell: Cell, setting: str, draw: Draw, seed: int) -> Target:
        sampling = draw.sampling
        names: dict[str, Any] = {
            "setting": setting,
            "train_fraction": sampling.fraction,
            "sampler": sampling.name,
        }
        names |= {**cell.names, "split": draw.index, "seed": seed}
        # No setting moves a seed, so cells that differ in one are paired.
        identity = sampling.seed, *(value for name, value in names.items() if name != "variant")
        return Target(cell, draw.split, setting, identity, names)

    @functools.cached_property
    def _features(self) -> Features:
        return attackers_features(self.graph, self.config)

    def _views(
        self,
        outputs: Iterator[tuple[Target, Any]],
        querier: Querier,
        parent: Path | None,
        on_shadow: Advance,
    ) -> Iterator[tuple[Target, list[View]]]:
        """Sets beside each target's outputs what the attacker has: shadows, and a blind model."""
        accesses, last = self.config.edge_access, None
        for target, own in outputs:
            draw, cell = self.targets[target], target.cell
            if cell is not last:
                pools = Pools(
                    cell, draw.sampling, target.setting, querier, parent, self.config.chunk_size
                )
                knowledge, last = self._knowledge(pools, on_shadow), cell
                blinds, split = self._blind_outputs(pools), None
            while split is not draw.split:  # a resumed run may have no target on some splits
                split, blind = next(blinds)
            yield (
                target,
                [
                    View(
                        {**target.names, "edge_access": access},
                        draw,
                        cell.guarantee,
                        knowledge[access],
                        own[access],
                        blind.get(access),
                        (*target.identity, access),
                    )
                    for access in accesses
                ],
            )

    def _blind_outputs(self, pools: Pools) -> Iterator[tuple[Split, Any]]:
        """For each of the sampling's splits in turn."""
        splits = [d.split for draws in self.drawn for d in draws if d.sampling is pools.sampling]
        if not any(trial.blind for trial in self.trials):
            return ((split, {}) for split in splits)
        models = (model for _, model in pools.models("blind", len(splits)))
        return pools.answers(list(zip(splits, models, strict=True)), self.config.edge_access)

    def _knowledge(self, pools: Pools, on_shadow: Advance) -> dict[str, Knowledge]:
        return {
            access: Knowledge(
                self._features,
                self.graph.labels,
                shadows,
                prior=lambda: pools.sampling.prior,
                reach=pools.cell.method.reach,
                train_shadows=pools.trainer(access, self.notes, on_shadow),
                budget=self.shadows,
                identity=(*pools.identity("attacker", 0), access),
            )
            for access, shadows in pools.shadows(
                pool_size(self.trials, self.shadows), self.config.edge_access, self.notes
            ).items()
        }

    def _results(self, pieces: Iterator[Piece]) -> Results:
        graph, config = self.graph, self.config
        tables = attack_tables(graph, pieces, self.notes, self.with_strongest)
        note_divergence(graph, tables["runs"], self.notes)
        tables |= sampling_tables(self.drawn, config.setting, config.edge_access)
        cells = {
            (graph.name, *(t.names[name] for name in TARGET[1:])): t.cell for t in self.targets
        }
        guarantees = {key: cell.guarantee for key, cell in cells.items() if cell.guarantee}
        modules = guarantee_table(
            (
                dict(zip(TARGET, key, strict=True), edge_access=access),
                uncached(g, access != "no_graph"),
            )
            for key, g in guarantees.items()
            for access in config.edge_access
        )
        queries = tables["runs"].groupby(list(TARGET))["queries"].max().to_dict()
        spent = [uncached(guarantee, queries[key]) for key, guarantee in guarantees.items()]
        tables = with_joint(with_bounds(tables, guarantees) | modules, spent)
        tables = with_setting_columns(tables, list(cells.values()), ablations=False)
        tables |= self.notes.tables()
        return Results(tables | gate_table(tables, config), self.notes.texts())
