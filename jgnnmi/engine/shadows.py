"""Where an attacker's shadow models come from: they are trained like the target, or given."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jgnnmi.attacks.protocol import QUERIES, Outputs, Shadow, TrainShadows
from jgnnmi.data.graph import UNLABELLED, fingerprint
from jgnnmi.defences.protocol import undefended
from jgnnmi.defences.registry import as_text
from jgnnmi.engine.cells import Cell
from jgnnmi.engine.configs import Shadowing
from jgnnmi.engine.draws import Sampling
from jgnnmi.engine.notes import Notes
from jgnnmi.engine.progress import Advance
from jgnnmi.engine.results_folder import digest_of
from jgnnmi.engine.shadow_checks import Lesson, check_from_answers, check_trained
from jgnnmi.engine.targets import Target, Trainer, answer, query_models, query_of
from jgnnmi.memory import check_room
from jgnnmi.methods.family import UNNAMED_IN_POOLS
from jgnnmi.methods.registry import revision_of
from jgnnmi.methods.trained_model import TrainedModel
from jgnnmi.results.folder import SHADOWS
from jgnnmi.results.pools import PooledModel, PoolFolder
from jgnnmi.seeds import Identity, seeded_rng
from jgnnmi.splits.split import QueryGraph, Split
from jgnnmi.tasks import RowTask
from jgnnmi.tasks.registry import task_facts
from jgnnmi.training.hosts import check_hosts_agree, is_writer

Answers = Mapping[str, Outputs | None]  # by query graph


def pool_parent(config: Shadowing, out: str | os.PathLike[str] | None) -> Path | None:
    if config.shadow_dir:
        return Path(config.shadow_dir).expanduser()
    return None if out is None else Path(out, SHADOWS).expanduser()


@dataclasses.dataclass(frozen=True, eq=False)
class GivenShadows:
    """The shadows that a user gave to `audit`, if any. No more can be trained."""

    given: list[Shadow]
    edge_access: tuple[str, ...]
    reach = 0
    is_users = fixed_questions = False

    def shadows(self, size: int, notes: Notes) -> dict[str, list[Shadow]]:
        return dict.fromkeys(self.edge_access, self.given)

    def blind_answers(self, splits: Sequence[Split]) -> Iterator[tuple[Split, Answers]]:
        raise NotImplementedError("no plan has a blind model without shadows to train")

    def shadow_trainer(self, access: str, notes: Notes, advance: Advance) -> TrainShadows | None:
        return None


@dataclasses.dataclass(frozen=True, eq=False)
class ShadowPool:
    """Trains models as a cell's targets are trained, but on other members.

    Attributes:
        edge_access: The query graphs on which they are asked.
        parent: The folder under which they are saved, and found again.
        model_access: What an attack gets of them, which must be no more than of the target.
        audited_members: In an audit, the model's own members, which no shadow may remember.
        check_training: Whether a user's function may be run further, to check it.
        block: How many share their shapes and their noise, so that none depends on the pool's size.
    """

    trainer: Trainer
    cell: Cell
    sampling: Sampling
    setting: str
    edge_access: tuple[str, ...]
    parent: Path | None = None
    validation: np.ndarray | None = None
    model_access: str = QUERIES
    audited_members: np.ndarray | None = None
    check_training: bool = False
    block: int = 16

    @property
    def reach(self) -> int:
        return self.cell.method.reach

    @property
    def is_users(self) -> bool:
        """Whether its models come from a user's own code, which we cannot compile or save."""
        return not self.cell.method.traced

    @property
    def fixed_questions(self) -> bool:
        return self.trainer.fixed_questions and self.is_users

    def identity(self, purpose: str, index: int) -> Identity:
        sampling, epsilon = self.sampling, self.cell.budget and self.cell.budget.epsilon
        cell = sampling.name, sampling.fraction, self.setting, self.cell.model, str(epsilon)
        return sampling.seed, purpose, *cell, index

    def targets(self, splits: Mapping[Identity, Split], **names: Any) -> list[Target]:
        """A training on each split, under its seed. Their noise is chosen for the largest."""
        if not splits:
            return []
        cell = self.cell.resized(self.trainer.sizes(splits.values(), self.setting, self.validation))
        return [
            Target(cell, split, self.setting, identity, names, self.validation)
            for identity, split in splits.items()
        ]

    def shadows(self, size: int, notes: Notes) -> dict[str, list[Shadow]]:
        """By query graph. Each shadow is asked on the query graph of its own split."""
        shadows = self._as_shadows(self._models("shadow", size), self.edge_access, notes)
        checked = shadows[self.edge_access[0]]
        # A traced training is a pure function of its arguments, and needs no check.
        # One that unlearns should not fit its members, and `deletion` has controls of its own.
        if self.is_users and len(checked) >= 2 and not self.cell.method.unlearns:
            task: Any = self.trainer.task
            scored = task.without_labels(self.sampling.graph.labels == UNLABELLED)
            teach = functools.partial(self._after_lesson, checked[0].outputs.graph)
            members = self.audited_members
            may_train = self.check_training and isinstance(task, RowTask)  # it changes labels
            check_from_answers(checked, self.sampling, members, scored, notes, may_train)
            if may_train:
                check_trained(checked, self.sampling, members, task, scored, teach, notes)
        return shadows

    def blind_answers(self, splits: Sequence[Split]) -> Iterator[tuple[Split, Answers]]:
        """On each split's query graphs, the answers of a model that was trained on another."""
        return self._answers(self._models("blind", len(splits), splits), self.edge_access, splits)

    def shadow_trainer(self, access: str, notes: Notes, advance: Advance) -> TrainShadows:
        """An attack's `train_shadows`. Those depend on a target, so ours are not saved."""

        def train(masks: Sequence[np.ndarray], key: Identity) -> list[Shadow]:
            identities = [(*self.identity("chosen", at), *key) for at in range(len(masks))]
            splits = {
                identity: self.sampling.split_of(seeded_rng(*identity, "edges"), mask)
                for identity, mask in zip(identities, masks, strict=True)
            }
            models = []
            for target, model in self.trainer.trained(self.targets(splits)):
                models.append((target.split, model))
                advance()
            return self._as_shadows(models, (access,), notes)[access]

        return train

    def planned(self, purpose: str, size: int, queried_as: Sequence[Split] = ()) -> list[Target]:
        """The first `size` trainings for a purpose, and the rest of their block."""
        targets = [t for start in range(0, size, self.block) for t in self._block(purpose, start)]
        for place, split in enumerate(queried_as):
            targets[place] = dataclasses.replace(targets[place], queried_as=split)
        return targets

    def folder(self, purpose: str) -> PoolFolder | None:
        """Where our own models are saved. The trainer keeps those of a user's code."""
        task = self.trainer.task
        if self.parent and task.repeatable and self.cell.repeatable and self.sampling.repeatable:
            return PoolFolder(self.parent, {**self._recipe(), "purpose": purpose})
        return None

    def _models(
        self, purpose: str, size: int, queried_as: Sequence[Split] = ()
    ) -> list[tuple[Split, TrainedModel]]:
        """The first `size` models for a purpose, each with its split."""
        task, folder = self.trainer.task, self.folder(purpose) if size else None
        floats = size * max(task.graph.num_nodes * task.width, task.examples.num_nodes)
        check_room(4.0 * floats, f"the outputs of {size} shadows")
        saved = {i: found for i in range(size) if folder and (found := folder.load(i))}
        check_hosts_agree(repr(list(saved)), "the shadows that they have saved")
        targets = self.planned(purpose, size, queried_as)
        models = {
            i: (found.split, self.trainer.model(targets[i], found.weights, found.diverged))
            for i, found in saved.items()
        }
        missing = {target: i for i, target in enumerate(targets[:size]) if i not in saved}
        for target, model in self.trainer.trained(targets, missing):
            models[missing[target]] = target.split, model
            if folder and is_writer():
                folder.save(
                    missing[target], PooledModel(target.split, model.weights, model.diverged)
                )
        return [models[i] for i in range(size)]

    def _block(self, purpose: str, start: int) -> list[Target]:
        indices = range(start, start + self.block)
        splits = {self.identity(purpose, i): self.sampling.draw(purpose, i) for i in indices}
        return self.targets(splits, block=start)

    def _after_lesson(self, query: QueryGraph, lesson: Lesson) -> np.ndarray | None:
        """The outputs of one more model, trained on other labels; None if it diverged."""
        identity = self.identity(*lesson.name)
        split = self.sampling.split_of(seeded_rng(*identity), lesson.members)
        ((_, model),) = Trainer(lesson.task, None).trained(self.targets({identity: split}))
        return outputs.logits if (outputs := answer(model, query)) else None

    def _as_shadows(
        self, models: list[tuple[Split, TrainedModel]], edge_access: tuple[str, ...], notes: Notes
    ) -> dict[str, list[Shadow]]:
        size, shadows = len(models), {access: list[Shadow]() for access in edge_access}
        for split, answers in self._answers(models, edge_access):
            for access, outputs in answers.items():
                if outputs:
                    shadows[access].append(Shadow(outputs, split.members.copy()))
        for lost in filter(None, (size - len(sound) for sound in shadows.values())):
            notes.warn(f"{self.cell.model}: {lost} of {size} shadows diverged, unused")
        return shadows

    def _answers(
        self,
        models: Sequence[tuple[Split, TrainedModel]],
        edge_access: tuple[str, ...],
        queried_as: Sequence[Split] = (),
    ) -> Iterator[tuple[Split, Answers]]:
        """Each model's outputs on the query graphs of its split, or of that in `queried_as`."""
        task = self.trainer.task
        questions = (
            (other or own, model, {a: query_of(task, own, other, a) for a in edge_access})
            for (own, model), other in itertools.zip_longest(models, queried_as)
        )
        return query_models(questions, self.model_access)

    def _recipe(self) -> dict[str, Any]:
        """All that decides the models. Its hash names their folder."""
        cell, sampling, scaler = self.cell, self.sampling, self.cell.scaler
        is_scaled = scaler and scaler(sampling.graph.features)
        method, defence = undefended(cell.method)
        settings = {k: v for k, v in vars(method).items() if (k, v) not in UNNAMED_IN_POOLS.items()}
        return {
            **({"scaling": digest_of(scaler.ranges)} if scaler and is_scaled else {}),
            **({"defence": as_text(defence)} if defence.parts else {}),
            **({} if self.validation is None else {"validation": digest_of(self.validation)}),
            **({"task": self.trainer.task.name} if task_facts(self.trainer.task) else {}),
            "data_sha256": fingerprint(self.trainer.task.graph),
            "seed": sampling.seed,
            "sampler": {"name": sampling.name, **vars(sampling.sampler)},
            "train_fraction": sampling.fraction,
            "members": sampling.budget,
            "setting": self.setting,
            "model": {"name": cell.model, "revision": revision_of(method), **settings},
            "privacy": cell.budget and {k: str(v) for k, v in vars(cell.budget).items()},
        }


ShadowSource = GivenShadows | ShadowPool
