"""What an audit works on: the members, the model, and shadows that imitate it."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import Knowledge, Outputs, Shadow
from jgnnmi.data.graph import UNLABELLED
from jgnnmi.defences.protocol import Defence, answers, changes_training
from jgnnmi.defences.registry import DEFENCES, NONE
from jgnnmi.engine.attacking import Trial, View
from jgnnmi.engine.draws import Draw, plan_attack_splits, sampling_like
from jgnnmi.engine.grid import for_graph, plan_cells
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.pools import Pools
from jgnnmi.engine.progress import Advance
from jgnnmi.engine.scaling import attackers_features
from jgnnmi.engine.setting_probe import fitting_setting, probes
from jgnnmi.engine.settings import (
    METHOD_SETTINGS,
    FeatureScaling,
    Privacy,
)
from jgnnmi.engine.shadow_checks import check_saved
from jgnnmi.engine.subject import Subject
from jgnnmi.engine.targets import trained
from jgnnmi.errors import InputError
from jgnnmi.keys import as_key
from jgnnmi.methods.preparation import largest_sizes, membership_task
from jgnnmi.methods.querying import Querier, TrainedModel
from jgnnmi.metrics.accuracy import accuracy
from jgnnmi.privacy.guarantee import DIRECTED_EDGE, Guarantee
from jgnnmi.registry import Choice
from jgnnmi.seeding import draw_key, seeded_rng
from jgnnmi.splits.split import QueryGraph, Split

_UNLIKE = 0.1  # in accuracy, beyond two standard errors


class Unstated(str):
    """A default that the user has not confirmed."""


class Audited:
    """One graph and its members, found usable."""

    def __init__(self, subject: Subject, config: Any) -> None:
        lists = [k for k in (*METHOD_SETTINGS, "epsilons") if np.size(getattr(config, k)) > 1]
        if lists:
            raise InputError(
                f"an audit's shadows have one {lists[0].replace('epsilons', 'epsilon')}"
            )
        graph, members = subject.scored, subject.members
        self.graph, self.config, self.notes, self._subject = graph, config, subject.notes, subject
        self.setting = subject.setting or str(config.setting)
        self._querier = Querier(subject.graph, config.backend)
        self.split = Split.induced(graph, members)
        sampling = sampling_like(graph, config, config.samplers, members)
        parts = plan_attack_splits(
            seeded_rng(config.seed, "audit"), graph, self.split, config, "the audit", True
        )
        self.draw = Draw(sampling, 0, self.split, parts)

    def pools(
        self,
        trainer: Choice,
        setting: str,
        defence: Choice | None = None,
        parent: Path | None = None,
    ) -> Pools:
        graph, config, subject = self._subject.graph, self.config, self._subject
        # A train function or a saved model is its own recipe, and the settings are for `models`.
        heeded, notes = (config, self.notes) if config.models else (Privacy(), Notes())
        scaling = config if config.models or subject.saved else FeatureScaling()
        if subject.saved:
            heeded = _budget_of(subject.saved.guarantee)
        task = membership_task(graph, self.split, setting, None, subject.validation)
        whole = self._with_withheld(defence)
        defences = [DEFENCES.parse_one("defences", whole)] if whole.parts else None
        cells = plan_cells(
            [trainer], heeded, graph.num_classes, largest_sizes([task]), notes, defences=defences
        )
        (cell,) = for_graph(cells, graph, scaling, notes)
        return Pools(
            cell,
            self.draw.sampling,
            setting,
            self._querier,
            parent,
            config.chunk_size,
            subject.validation,
            self.split.members,
        )

    def _with_withheld(self, defence: Choice | None) -> Defence:
        return self._subject.withheld + DEFENCES.resolve(defence or NONE).instance

    def find_setting(self, target: Outputs, trainer: Choice) -> None:
        def probe(setting: str) -> list[np.ndarray]:
            return probes(self.pools(trainer, setting), self.split, target.graph)

        if isinstance(self.config.setting, Unstated) and not self._subject.setting:
            self.setting = fitting_setting(target.logits, self.graph.labels, probe, self.notes)

    def check_saved_shadows(self, target: Outputs, shadows: list[Shadow]) -> None:
        independent = self.draw.sampling.ignores_edges
        check_saved(shadows, self.graph.labels, self.split.members, target.logits, independent)

    def view_with_saved_shadows(
        self, target: Outputs, shadows: list[Shadow], defence: Choice | None
    ) -> View:
        shadows = [
            Shadow(self._answering(outputs, defence, place), members)
            for place, (outputs, members) in enumerate(shadows)
        ]
        return self._view(self._answering(target, defence, "target"), shadows, defence)

    def view_with_new_shadows(
        self,
        target: Outputs,
        pools: Pools,
        defence: Choice | None,
        budget: int,
        pooled: int,
        on_shadow: Advance,
    ) -> View:
        access, queryable = self.config.edge_access, target.ask is not None
        if defence and changes_training(DEFENCES.resolve(defence).instance):
            self.notes.tell(
                "under a defence that changes the training, the model attacked is not yours, but "
                "one trained on its members as the shadows are"
            )
            again = pools.target(self.split, pools.identity("defended", 0))
            ((_, model),) = trained(self._querier, [again], self.config.chunk_size)
            defended = self._outputs_of(pools, self.split, model, queryable)
        else:
            defended = self._answering(target, defence, "target")
        shadows = pools.shadows(pooled, (access,), self.notes)[access]
        if not queryable:
            shadows = [Shadow(_mute(outputs), members) for outputs, members in shadows]
        ((_, model),) = pools.models("blind", 1)
        view = self._view(defended, shadows, defence, pools.cell.method.reach)
        train = pools.trainer(access, self.notes, on_shadow)
        return dataclasses.replace(
            view,
            knowledge=dataclasses.replace(view.knowledge, train_shadows=train, budget=budget),
            blind=self._outputs_of(pools, self.split, model, queryable),
        )

    def retrained(self, like: View, pools: Pools, trials: Sequence[Trial]) -> Iterator[View]:
        """The recipe on other members. An attack that trains shadows for each target is spared."""
        skipped = [t for t in trials if t.attack.trains_shadows or not t.is_candidate]
        queryable = bool(like.outputs and like.outputs.ask)
        for index, (split, model) in enumerate(
            pools.models("retrained", self.config.retrainings), 1
        ):
            rng = seeded_rng(self.config.seed, "retrained", index)
            parts = plan_attack_splits(rng, self.graph, split, self.config, "a retraining", True)
            draw = Draw(self.draw.sampling, index, split, parts)
            outputs = self._outputs_of(pools, split, model, queryable)
            names, identity = like.names | {"split": index}, (*like.identity, index)
            yield View(names, draw, None, like.knowledge, outputs, None, identity, skipped)

    def _outputs_of(
        self, pools: Pools, split: Split, model: TrainedModel, queryable: bool
    ) -> Outputs | None:
        ((_, found),) = pools.answers([(split, model)], (self.config.edge_access,))
        (outputs,) = found.values()
        return outputs if queryable or outputs is None else _mute(outputs)

    def _answering(self, model: Outputs, defence: Choice | None, name: str | int) -> Outputs:
        """A model from elsewhere, behind a defence of its outputs."""
        if not (whole := self._with_withheld(defence)).parts:
            return model

        def answer(graph: QueryGraph, logits: np.ndarray) -> np.ndarray:
            key = as_key(draw_key(seeded_rng(self.config.seed, "answer", name, graph.digest)))
            return np.asarray(answers(whole, logits, key))

        own = model.ask
        ask = own and (lambda graphs: map(answer, graphs, own(graphs)))
        return Outputs(model.graph, answer(model.graph, model.logits), ask)

    def _view(
        self, target: Outputs | None, shadows: list[Shadow], defence: Choice | None, reach: int = 0
    ) -> View:
        graph, config, sampling = self.graph, self.config, self.draw.sampling
        if target and shadows and not self._subject.figures:
            self._compare_accuracy(target, shadows)
        identity = (config.seed, "audit")
        knowledge = Knowledge(
            attackers_features(graph, config),
            graph.labels,
            shadows,
            prior=lambda: sampling.prior,
            reach=max(reach, 1 + (config.layers or 2)),
            identity=identity,
        )
        saved = self._subject.saved
        guarantee = saved.guarantee if saved else None
        variant = DEFENCES.resolve(defence).name if defence else ""
        names = {"setting": self.setting, "train_fraction": sampling.fraction}
        names |= {"sampler": sampling.name, "model": saved.name if saved else "audited"}
        names |= {"epsilon": guarantee.budget if guarantee else math.inf}
        names |= {"variant": variant, "split": 0, "seed": 0, "edge_access": config.edge_access}
        return View(names, self.draw, guarantee, knowledge, target, None, identity)

    def _compare_accuracy(self, target: Outputs, shadows: list[Shadow]) -> None:
        own, *others = (
            [accuracy(outputs.logits, self.graph.labels, part) for part in (members, ~members)]
            for outputs, members in [(target, self.split.members), *shadows]
        )
        usual = np.mean(others, axis=0)
        labelled = self.split.members[self.graph.labels != UNLABELLED]
        errors = np.sqrt(usual * (1 - usual) / [labelled.sum(), (~labelled).sum()])
        if (np.abs(usual - own) > _UNLIKE + 2 * errors).any():
            self.notes.doubt(
                f"the shadows are unlike the model, which weakens their attacks: their train and "
                f"test accuracy is {usual[0]:.2f} and {usual[1]:.2f}, and its {own[0]:.2f} and "
                f"{own[1]:.2f}; check the row order, edge_access and the shadows' settings"
            )


def _budget_of(guarantee: Guarantee | None) -> Privacy:
    if guarantee is None:
        return Privacy()
    unit = "directed" if guarantee.unit == DIRECTED_EDGE else "undirected"
    delta = guarantee.delta or None
    return Privacy(
        epsilons=(guarantee.budget,), delta=delta, edge_unit=unit, accountant=guarantee.accountant
    )


def _mute(outputs: Outputs) -> Outputs:
    """An attack must learn from other models only what it can ask the target."""
    return dataclasses.replace(outputs, ask=None)
