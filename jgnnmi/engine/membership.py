"""Membership inference: it queries each target, gets its shadows, attacks it, and tabulates."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from jgnnmi.attacks.protocol import Knowledge, Outputs, Shadow, limited
from jgnnmi.data.graph import UNLABELLED, Features, title
from jgnnmi.engine.attack_plan import AttackPlan, most_of
from jgnnmi.engine.attack_rows import Keeping, target_piece
from jgnnmi.engine.attack_tables import attack_tables, retrained_table
from jgnnmi.engine.columns import guarantee_table, with_bounds, with_joint
from jgnnmi.engine.configs import FeatureScaling
from jgnnmi.engine.draws import Draw
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.planted import planted_rows
from jgnnmi.engine.progress import Advance, NewBar, lazy_bar
from jgnnmi.engine.scaler_choice import attackers_features
from jgnnmi.engine.shadows import Answers, ShadowSource
from jgnnmi.engine.split_tables import sampling_tables
from jgnnmi.engine.stand_ins import StandInSource
from jgnnmi.engine.targets import Target, query_models
from jgnnmi.engine.views import View, run_trials
from jgnnmi.privacy.guarantee import Guarantee, uncached
from jgnnmi.results.pieces import Piece
from jgnnmi.results.tables import TARGET
from jgnnmi.seeds import Identity
from jgnnmi.splits.split import Split
from jgnnmi.tasks import Task

_UNLIKE = 0.1  # in accuracy, beyond two standard errors


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """What goes with one target.

    Attributes:
        draw: Its members, and the examples that are scored.
        shadows: Consecutive targets with the same source share its shadows.
        stand_ins: What an attack may train in the shadows' place.
        model_access: What the attacker gets of the target.
        attack_seed: The seed of the attacks that learn from those shadows.
        guarantee: The one that its rows state.
        is_retraining: Whether it only shows how much the figures vary between trainings.
    """

    draw: Draw
    shadows: ShadowSource
    stand_ins: StandInSource
    model_access: str
    attack_seed: Identity
    guarantee: Guarantee | None
    is_retraining: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Membership:
    """The driver's measurement for `study`, `audit` and `harden`.

    Attributes:
        known: The task as the attacker knows it.
        scored: The same, without the labels of any examples that no figure counts.
        least_reach: The hops over which a target may be changed, if its shadows reach less far.
    """

    known: Task
    scored: Task
    cases: Mapping[Target, Case]
    attacks: AttackPlan
    edge_access: tuple[str, ...]
    scaling: FeatureScaling
    keeping: Keeping
    notes: Notes
    least_reach: int = 0

    def measure(
        self, models: Iterable[tuple[Target, Any]], new_bar: NewBar
    ) -> Iterator[tuple[Target, Piece]]:
        def queries(target: Target) -> dict[str, Any]:
            accesses = () if target.supplied else self.edge_access
            return {access: self.known.query(target.split, access) for access in accesses}

        most = most_of(case.model_access for case in self.cases.values())
        answers = query_models(((t, model, queries(t)) for t, model in models), most)
        on_shadow = lazy_bar(new_bar, f"{title(self.known.graph)}: shadows for single targets")
        for target, views in run_trials(self._views(answers, on_shadow), self.attacks.trials):
            keeping = Keeping(risk=False) if self.cases[target].is_retraining else self.keeping
            piece = target_piece(self.scored, views, self.attacks.trials, keeping)
            is_first = keeping.risk and not (target.names["split"] or target.names["seed"])
            found = self.scored, views, self.attacks.trials, piece.facts["rows"]
            piece.facts["planted"] = planted_rows(*found) if is_first else []
            yield target, piece

    def tables(self, pieces: Iterable[tuple[Target, Piece]]) -> dict[str, pd.DataFrame]:
        retrainings: list[Piece] = []

        def of_targets() -> Iterator[Piece]:
            for target, piece in pieces:
                if self.cases[target].is_retraining:
                    retrainings.append(piece)
                else:
                    yield piece

        tables = attack_tables(self.scored, of_targets(), self.attacks.strongest)
        tables |= retrained_table(retrainings)
        cases = {target: case for target, case in self.cases.items() if not case.is_retraining}
        settings = dict.fromkeys(target.setting for target in cases)
        tables |= sampling_tables([c.draw for c in cases.values()], settings, self.edge_access)
        access = most_of(case.model_access for case in cases.values())
        return self._with_guarantees(
            tables | {"attacker": pd.DataFrame({"access": [access]})}, cases
        )

    def _views(
        self, answers: Iterable[tuple[Target, Answers]], on_shadow: Advance
    ) -> Iterator[tuple[Target, list[View]]]:
        """Sets beside each target's outputs what the attacker has: shadows, and a blind model."""
        for source, group in itertools.groupby(answers, lambda each: self.cases[each[0]].shadows):
            knowledge: dict[str, Knowledge] = {}
            blinds, blind_split = self._blind_answers(source), None
            for target, outputs in group:
                case = self.cases[target]
                knowledge = knowledge or self._knowledge(case, on_shadow)  # trains the shadows
                # Blind models come in the order of the splits, and a resumed run skips some.
                while blind_split is not target.split and not case.is_retraining:
                    blind_split, blind = next(blinds)
                if target.supplied:
                    (access,) = self.edge_access
                    outputs = {access: target.supplied}
                    self._compare_accuracy(target.supplied, target.split, knowledge[access])
                outputs = {k: v and limited(v, case.model_access) for k, v in outputs.items()}
                views = [
                    View(
                        names={**target.names, "edge_access": access},
                        draw=case.draw,
                        guarantee=case.guarantee,
                        knowledge=knowledge[access],
                        outputs=outputs[access],
                        blind=None if case.is_retraining else blind.get(access),
                        identity=(*target.identity, access),
                        is_retraining=case.is_retraining,
                        model_access=case.model_access,
                    )
                    for access in self.edge_access
                ]
                yield target, views

    def _knowledge(self, case: Case, on_shadow: Advance) -> dict[str, Knowledge]:
        source = case.shadows
        pooled = source.shadows(self.attacks.pooled_shadows, self.notes)
        inside = next((s.outputs.internals for own in pooled.values() for s in own), None)
        if inside and source.is_users and not inside.parameters():
            self.notes.understate(
                "the attack weights found none to read, as in a model that is a plain function"
            )
        return {
            access: Knowledge(
                self._features,
                self.known.examples.labels,
                shadows,
                task=self.known,
                prior=lambda: case.draw.sampling.prior,
                reach=max(source.reach, self.least_reach),
                train_shadows=source.shadow_trainer(access, self.notes, on_shadow),
                budget=self.attacks.shadows,
                identity=(*case.attack_seed, access),
                stand_ins=case.stand_ins.offered(access, self.notes, on_shadow),
                fixed_questions=source.fixed_questions,
                contested=None if case.draw.split.deleted is None else case.draw.split.compared,
            )
            for access, shadows in pooled.items()
        }

    def blind_splits(self, source: ShadowSource) -> list[Split]:
        """Those on whose query graphs a blind model from this source is attacked."""
        return self._splits(source) if any(trial.blind for trial in self.attacks.trials) else []

    def _splits(self, source: ShadowSource) -> list[Split]:
        own = (c for c in self.cases.values() if c.shadows is source and not c.is_retraining)
        return list(dict.fromkeys(case.draw.split for case in own))

    def _blind_answers(self, source: ShadowSource) -> Iterator[tuple[Split, Answers]]:
        if splits := self.blind_splits(source):
            yield from source.blind_answers(splits)
        else:
            yield from ((split, {}) for split in self._splits(source))

    @functools.cached_property
    def _features(self) -> Features:
        return attackers_features(self.known.examples, self.scaling)

    def _compare_accuracy(self, target: Outputs, split: Split, knowledge: Knowledge) -> None:
        """Doubts shadows that are unlike a supplied model, since they weaken its attacks."""
        labels_are_guessed = bool(self.keeping.figures)
        if labels_are_guessed or not knowledge.shadows:
            return
        own, *others = (
            [self.scored.utility(outputs.logits, part) for part in (members, ~members)]
            for outputs, members in [Shadow(target, split.members), *knowledge.shadows]
        )
        usual = np.mean(others, axis=0)
        members = split.members[self.scored.examples.labels != UNLABELLED]
        errors = np.sqrt((usual * (1 - usual)).clip(0) / [members.sum(), (~members).sum()])
        figure = "accuracy" if self.scored.utility_name == "accuracy" else "utility"
        if (np.abs(usual - own) > _UNLIKE + 2 * errors).any():
            self.notes.doubt(
                f"the shadows are unlike the model, which weakens their attacks: their train and "
                f"test {figure} is {usual[0]:.2f} and {usual[1]:.2f}, and its {own[0]:.2f} and "
                f"{own[1]:.2f}; check the row order, edge_access and the shadows' settings"
            )

    def _with_guarantees(
        self, tables: dict[str, pd.DataFrame], cases: Mapping[Target, Case]
    ) -> dict[str, pd.DataFrame]:
        guarantees = {
            (self.scored.examples.name, *(target.names[name] for name in TARGET[1:])): guarantee
            for target, case in cases.items()
            if (guarantee := case.guarantee)
        }
        modules = guarantee_table(
            (dict(zip(TARGET, key, strict=True), edge_access=a), uncached(g, a != "no_graph"))
            for key, g in guarantees.items()
            for a in self.edge_access
        )
        queries = tables["runs"].groupby(list(TARGET))["queries"].max().to_dict()
        spent = [uncached(guarantee, queries[key]) for key, guarantee in guarantees.items()]
        return with_joint(with_bounds(tables, guarantees) | modules, spent)
